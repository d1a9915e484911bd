"""`portact schema`: print tool definitions as JSON."""

from __future__ import annotations

from typing import Annotated

import typer

from portact_cli.display import print_json
from portact_cli.target import Source, find_action, load_toolkit, with_source


@with_source
def command(
    source: Source,
    action: Annotated[str | None, typer.Argument(help="One action. By default, a list of all.")] = None,
    provider: Annotated[str | None, typer.Option(help="Restate it for a provider, such as gemini.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="For the provider's strict mode.")] = False,
) -> None:
    """Print the tool definitions that a model is sent, as JSON."""
    toolkit = load_toolkit(source)
    if action is None:
        print_json(toolkit.as_openai_tools(strict=strict, provider=provider))
    else:
        print_json(find_action(toolkit, action).as_openai_tool(strict=strict, provider=provider))
