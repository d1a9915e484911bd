"""`portact list`: list a toolkit's actions."""

from __future__ import annotations

from rich.console import Console

from portact import BaseAction
from portact.calls.spec import parameters_of
from portact_cli.display import AsJson, plain, print_json, table
from portact_cli.target import Source, load_toolkit, with_source


@with_source
def command(source: Source, as_json: AsJson = False) -> None:
    """List a toolkit's actions, with their parameters."""
    toolkit = load_toolkit(source)
    if as_json:
        fields = ("name", "tool_name", "description", "read_only", "idempotent", "parameters")
        return print_json([{field: getattr(action, field) for field in fields} for action in toolkit])
    grid = table()
    for heading in ("action", "parameters", "effect", "description"):
        grid.add_column(heading, overflow="fold", no_wrap=heading in ("action", "effect"))
    for action in toolkit:
        summary = action.description.strip().partition("\n")[0]
        grid.add_row(plain(action.name, "cyan"), plain(_signature(action)), _effect(action), plain(summary))
    return Console().print(grid)


def _effect(action: BaseAction) -> str:
    if action.read_only:
        return "read only"
    return "idempotent" if action.idempotent else "side effect"


def _signature(action: BaseAction) -> str:
    schema = parameters_of(action).exported()
    return ", ".join(n if n in schema.get("required", ()) else f"[{n}]" for n in schema["properties"])
