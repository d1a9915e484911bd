"""`portact call`: call one action from the command line."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout, suppress
from typing import Annotated, Any

import typer

from portact import BaseAction, DefinitionError
from portact.calls.spec import parameters_of
from portact.policies import ask_in_terminal
from portact.schema.payload import decode
from portact.text.printable import printable
from portact.text.rendering import as_data, render
from portact_cli.display import AsJson, print_json
from portact_cli.target import Source, find_action, load_toolkit, with_source


@with_source
def command(
    source: Source,
    action: Annotated[str, typer.Argument(help="The action's name.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(help="name=value pairs, one JSON object, or - to read it from stdin."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Call an action as a model would, and print what the model would read."""
    chosen = find_action(load_toolkit(source, to_call=True), action)
    if chosen.requires_approval and chosen.approver is None:
        chosen = chosen.with_options(approver=ask_in_terminal)
    with redirect_stdout(sys.stderr):
        output = chosen.invoke(_payload(chosen, arguments or []))
    if as_json:
        value = as_data(output.output_value)
        value = render(value).strip('"') if isinstance(value, bytes) else value
        print_json({"ok": output.ok, "grade": output.grade, "value": value, "note": output.note})
    else:
        print(printable(output.text))
    raise typer.Exit(0 if output.ok else 1)


def _payload(action: BaseAction, words: list[str]) -> dict[str, Any] | str:
    if words == ["-"]:
        return sys.stdin.read()
    if len(words) == 1 and ("=" not in words[0] or words[0].lstrip().startswith("{")):
        return words[0]
    if bare := [word for word in words if "=" not in word]:
        raise DefinitionError(f"{bare[0]!r} has no name. Write name=value, or one quoted JSON object.")
    pairs = (word.split("=", 1) for word in words)
    return {name: _value(action, name, text) for name, text in pairs}


def _value(action: BaseAction, name: str, text: str) -> Any:
    """Parse a `name=value` argument as JSON, unless the parameter takes text: `code=007` keeps its zeros."""
    if "string" not in parameters_of(action).types_of(name):
        with suppress(ValueError):
            return decode(text)
    return text
