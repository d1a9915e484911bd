"""`portact learn`: build a file of learned routes from recordings or logs."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from portact import DefinitionError, LearnedRouter, Toolkit
from portact.agents.learning.scopes import MAX_SCOPES
from portact.agents.learning.words import is_learnable
from portact.stores.keys import Scope
from portact.text.printable import printable
from portact.tools.options import deps_function
from portact_cli.logged_runs import read_runs
from portact_cli.past_run import LeftOut, PastRun, Reason
from portact_cli.routes import summary
from portact_cli.target import Source, load_toolkit, with_source

_MAX_RUNS = 5_000  # Of a scope, as `LearnedRouter.load` keeps no more by default.
_MOST_NAMES_LISTED = 10


@with_source
def command(
    source: Source,
    logs: Annotated[
        list[Path], typer.Argument(help="Recordings, or JSON Lines with query and calls, or with messages.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("routes.json"),
    precision: Annotated[float, typer.Option(help="The share of served plans that should be right.")] = 0.99,
    allow: Annotated[
        list[str] | None, typer.Option(help="An action with a side effect that may be served. Repeatable.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    scope: Annotated[
        str | None,
        typer.Option(help="The scope of runs that name none. 7 is a number, and '\"7\"' is text."),
    ] = None,
    skip_bad_lines: Annotated[
        bool, typer.Option("--skip-bad-lines", help="Leave out the lines of a log that cannot be read.")
    ] = False,
) -> None:
    """Learn routes from an agent's past runs. No action runs, and no model is asked."""
    paths = {path.resolve(): path for path in logs}  # A file that is read twice would agree with itself.
    if output.resolve() in paths:
        raise DefinitionError(f"{output} is one of the logs. Give another --output.")
    if output.exists() and not overwrite:
        raise DefinitionError(f"{output} exists. Give another --output, or add --overwrite.")
    # This checks the options before any log is read, and finds the actions behind a search.
    actions = LearnedRouter(load_toolkit(source), precision, allow=allow or ()).actions
    found = (
        run for path in paths.values() for run in read_runs(path, actions, skip_bad_lines=skip_bad_lines)
    )
    runs, left_out = _select(found, _as_scope(scope))
    if not runs:
        reasons = " ".join(_reasons(left_out)) or "Give a log with one run on each line, or a recording."
        raise DefinitionError(f"The files hold no run to learn from. {reasons}")
    router = _taught_router(actions, runs, precision, allow or [])
    try:
        router.save(output)
    except OSError as error:
        raise DefinitionError(f"{output} cannot be written: {error.strerror}. Check the path.") from error
    lines = [
        f"Runs read: {len(runs):,}. Left out: {len(left_out):,}. {summary(router.routes())}",
        *_reasons(left_out),
        *_advice(runs, actions, allow or []),
        f"See them with: portact routes {shlex.quote(str(output))}",
    ]
    print(printable("\n".join(lines)))


def _as_scope(given: str | None) -> Scope | None:
    """A whole number is a number, unless it is in double quotes."""
    if given is None:
        return None
    return int(given) if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", given) else given.strip('"')


def _select(
    found: Iterable[PastRun | LeftOut], default_scope: Scope | None
) -> tuple[list[PastRun], list[LeftOut]]:
    """The latest runs of each scope, as many as a router keeps, and the runs that are left out."""
    by_scope: dict[Scope | None, deque[PastRun]] = defaultdict(deque)
    left_out = []
    for run in found:
        if isinstance(run, LeftOut):
            left_out.append(run)
        elif not is_learnable(run.query):
            left_out.append(LeftOut(run.place, Reason.LENGTH))
        else:
            scope = default_scope if run.scope is None else run.scope
            kept = by_scope[scope]
            kept.append(run._replace(scope=scope))
            if len(kept) > _MAX_RUNS:
                left_out.append(LeftOut(kept.popleft().place, Reason.OLD))
        if len(by_scope) > MAX_SCOPES:
            raise DefinitionError(
                f"The files have over {MAX_SCOPES:,} scopes, which a file cannot hold. Split them."
            )
    return [run for kept in by_scope.values() for run in kept], left_out


def _taught_router(
    actions: Toolkit, runs: list[PastRun], precision: float, allow: list[str]
) -> LearnedRouter:
    has_scopes = any(run.scope is not None for run in runs) or any(
        deps_function(action, "scope") for action in actions
    )
    for run in runs:
        if has_scopes and run.scope is None:
            raise DefinitionError(
                f"{run.place} has no scope, but the actions or other runs do. "
                'Give --scope NAME for all such runs, or add "scope" to each line of a log.'
            )
    scope: Scope | None = None  # That of the run which is being learned.
    router = LearnedRouter(
        actions, precision, allow=allow, scope=(lambda _: scope) if has_scopes else None, max_runs=_MAX_RUNS
    )
    for run in runs:
        scope = run.scope
        router.learn(run.query, [call._asdict() for call in run.calls], answer=run.answer)
    return router


def _reasons(left_out: list[LeftOut]) -> Iterator[str]:
    """For each reason, how many runs were left out, and where the first is."""
    for reason, count in Counter(run.reason for run in left_out).most_common():
        first = next(run.place for run in left_out if run.reason is reason)
        yield f"Left out as {reason.value}: {count:,}. The first: {first}."


def _advice(runs: list[PastRun], actions: Toolkit, allow: list[str]) -> Iterator[str]:
    """What would keep the file's routes from being served, and the remedy."""
    unknown = sorted({call.name for run in runs for call in run.calls if call.name not in actions})
    if unknown:
        names = ", ".join(unknown[:_MOST_NAMES_LISTED])
        yield f"The target lacks tools that were called, such as {names}. Add them to serve their routes."
    chains = [run for run in runs if len(run.calls) > 1]
    if chains and all(call.result is None for run in chains for call in run.calls):
        yield 'No call of a chain has a "result". Add each, so that the next call can be linked to it.'
    if allow:
        yield f"The file does not keep --allow. Load it with allow={allow!r}."
