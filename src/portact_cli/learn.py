"""`portact learn`: build a file of learned routes from recordings or logs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from portact import DefinitionError, LearnedRouter
from portact.stores.keys import Scope
from portact.tools.options import deps_function
from portact_cli.display import plain
from portact_cli.logged_runs import read_runs
from portact_cli.routes import summary
from portact_cli.target import Source, load_toolkit, with_source


@with_source
def command(
    source: Source,
    logs: Annotated[list[Path], typer.Argument(help="Recordings, or JSON Lines with query and calls.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("routes.json"),
    precision: Annotated[float, typer.Option(help="The share of served plans that should be right.")] = 0.99,
    allow: Annotated[
        list[str] | None, typer.Option(help="An action with a side effect that may be served.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Learn routes from an agent's past runs. No action runs, and no model is asked."""
    if output.exists() and not overwrite:
        raise DefinitionError(f"{output} exists. Give another --output, or add --overwrite.")
    toolkit = load_toolkit(source)
    found = [run for path in logs for run in read_runs(path)]
    runs = [run for run in found if run is not None]
    if not runs:
        raise DefinitionError("The files hold no run that an agent answered by itself, with no history.")
    has_scopes = any(run.scope is not None for run in runs) or any(
        deps_function(each, "scope") for each in toolkit
    )
    scope: Scope | None = None  # That of the run which is being learned.
    router = LearnedRouter(
        toolkit, precision, allow=allow or (), scope=(lambda _: scope) if has_scopes else None
    )
    for run in runs:
        if has_scopes and run.scope is None:
            raise DefinitionError(f'{run.place} has no "scope", but the actions or other runs do. Add it.')
        scope = run.scope
        try:
            router.learn(run.query, run.calls, answer=run.answer)
        except DefinitionError as error:
            raise DefinitionError(f"{run.place}: {error}") from None
    try:
        router.save(output)
    except OSError as error:
        raise DefinitionError(f"{output} cannot be written: {error.strerror}. Check the path.") from error
    lines = [f"Runs read: {len(runs):,}. Left out: {len(found) - len(runs):,}.", summary(router.routes())]
    Console().print(plain(" ".join(lines)), plain(f"See them with: portact routes {output}"), sep="\n")
