"""The prompt of `portact ask`, when it is given no question."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from rich.console import Console

from portact import DefinitionError
from portact.errors import PortactError
from portact_cli.ask_session import Session
from portact_cli.display import plain

_HELP = (
    "Ask a question. /save FILE saves the rows, /keep keeps the answer as an example, "
    "/new starts over, /quit ends."
)


def converse(session: Session, examples: Path | None, progress: Console) -> None:
    """Answer each line of standard input. A failure is printed, and the conversation goes on."""
    progress.print(plain(_HELP, "dim"))
    while True:
        try:
            line = _read(progress).strip()
        except (EOFError, KeyboardInterrupt):
            return
        if line.lower().removeprefix("/") in ("quit", "exit"):
            return
        try:
            if line.startswith("/"):
                _obey(line, session, examples, progress)
            elif line:
                session.ask(line)
        except PortactError as error:
            progress.print(plain(str(error), "red"), soft_wrap=True)
        except KeyboardInterrupt:
            progress.print(plain("Stopped. Ask again, or /quit.", "yellow"))


def _read(progress: Console) -> str:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return progress.input("> ")  # The prompt stays out of a piped answer.
    with suppress(ImportError):
        import_module("readline")  # This gives `input` the arrow keys and a history.
    return input("> ")


def _obey(line: str, session: Session, examples: Path | None, progress: Console) -> None:
    command, _, argument = line.partition(" ")
    argument = argument.strip()
    if command == "/new":
        session.forget()
        if argument:
            session.ask(argument)
    elif command == "/save":
        if not argument:
            raise DefinitionError("Name the file, as in /save answer.xlsx.")
        session.save(Path(argument.strip("\"'")))
    elif command == "/keep":
        question = argument or " / ".join(session.questions[-3:])
        _keep(examples, question, session.sql)
        progress.print(plain(f'Kept in {examples}, as the answer to "{question}".', "dim"), soft_wrap=True)
    elif command == "/help":
        progress.print(plain(_HELP, "dim"))
    else:
        raise DefinitionError(f"There is no command {command}. {_HELP}")


def _keep(examples: Path | None, question: str, sql: str | None) -> None:
    from portact_actions.generating.examples import Example, keep_example

    if examples is None:
        raise DefinitionError("There is no file to keep it in. Start with --examples FILE.")
    if sql is None:
        raise DefinitionError("There is no query to keep. Ask a question first.")
    keep_example(examples, Example(question, sql))
