"""The `portact` command."""

import gc
import io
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
    "learn": "learn",
    "routes": "routes",
}


def main() -> None:
    """Run the command line. A `PortactError` is printed as a message, with exit status 1."""
    gc.set_threshold(50_000)  # At the default, collections take a fifth of the time to import frameworks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe or an old console may not take every letter.
    try:
        _run(sys.argv[1:])
    except PortactError as error:
        from portact.text.printable import printable

        print(f"portact: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)


def _run(arguments: list[str]) -> None:
    try:
        import typer
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("cli", error) from error
    # Typer's own tracebacks show local variables, keys among them.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Write an LLM tool once, and run it in any agent framework, behind a fallback.")(
        lambda: None
    )
    asked = [name for name in arguments[:1] if name in _COMMANDS]
    for name in asked or _COMMANDS:
        app.command(name)(import_module(f"portact_cli.{_COMMANDS[name]}").command)
    app(arguments, prog_name="portact")
