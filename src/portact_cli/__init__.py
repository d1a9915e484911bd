"""The `portact` command."""

import sys
from importlib import import_module

from portact.errors import MissingExtra, PortactError

# Each command is the function `command` of its module.
_COMMANDS = {
    "demo": "demo",
    "ask": "ask",
    "check": "check",
    "list": "listing",
    "schema": "schema",
    "call": "calling",
    "serve": "serve",
    "show": "show",
}


def main() -> None:
    try:
        _run()
    except PortactError as error:
        from portact.core.printable import printable

        sys.exit(f"portact: {printable(str(error))}")


def _run() -> None:
    try:
        import typer
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("cli", error) from error
    # Typer's own tracebacks show local variables, keys among them.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Write an LLM tool once, and run it in any agent framework, behind a fallback.")(
        lambda: None
    )
    asked = [name for name in sys.argv[1:2] if name in _COMMANDS]
    for name in asked or _COMMANDS:
        app.command(name)(import_module(f"portact_cli.{_COMMANDS[name]}").command)
    app(prog_name="portact")
