"""`portact routes`: show what a `LearnedRouter` has learned."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from portact.agents.learning.file import LearnedRoute, read_file
from portact.agents.planning.step import PlanStep
from portact.agents.planning.step_refs import STEP
from portact.text.rendering import render
from portact_cli.display import AsJson, plain, print_json


def command(
    file: Annotated[Path, typer.Argument(help="A file from LearnedRouter.save or portact learn.")],
    as_json: AsJson = False,
) -> None:
    """List learned routes: their examples, plans and records, and why any is not served yet."""
    routes = [route for scope in read_file(file).scopes for route in scope.routes]
    if as_json:
        return print_json([route.model_dump(mode="json") for route in routes])
    console = Console()
    for route in routes:
        print_route(console, route)
    saved = sum(route.requests_saved for route in routes)
    return console.print(plain(f"{summary(routes)} Model requests saved: {saved:,}."))


def summary(routes: list[LearnedRoute]) -> str:
    """How many routes there are, and how many are served."""
    served = sum(route.why_not_served is None for route in routes)
    return f"Routes: {len(routes):,}. Being served: {served:,}."


def print_route(console: Console, route: LearnedRoute) -> None:
    """Print one route, under a heading with its name and id."""
    scope = "" if route.scope is None else f", in scope {route.scope}"
    console.print(plain(route.name, "bold cyan") + plain(f"  {route.id}{scope}", "dim"))
    is_served = route.why_not_served is None
    record = _counted(route.runs, "run")
    if route.checks:
        record += f"; {route.agreed:,} of {route.checks:,} guesses agreed with the agent"
    saved = f"{_counted(route.requests_saved, 'model request')}, on {_counted(route.served, 'question')}"
    rows = {
        "status": [
            plain("served", "green") if is_served else plain(f"not served: {route.why_not_served}", "yellow")
        ],
        "examples": [plain(example, "italic") for example in route.examples],
        "plan": [plain(_step_text(step)) for step in route.plan.steps],
        "answer": [_answer_text(route)],
        "record": [plain(record)],
        "saved": [plain(saved)] if route.served else [],
    }
    grid = Table.grid(padding=(0, 2), pad_edge=True)
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, lines in rows.items():
        if lines:
            grid.add_row(label, Text("\n").join(lines))
    console.print(grid, "")


def _answer_text(route: LearnedRoute) -> Text:
    if route.answer:
        return plain(route.answer)
    last = route.plan.steps[-1].action
    return plain(f"no wording learned: without reply= or llm=, it is the plain value of {last}", "yellow")


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _step_text(step: PlanStep) -> str:
    arguments = ", ".join(f"{name}={_value_text(value)}" for name, value in step.arguments.items())
    return f"{step.action}({arguments})"


def _value_text(value: object) -> str:
    if isinstance(value, dict) and STEP in value:
        return "{" + ".".join(map(str, value.values())) + "}"
    return render([value])[1:-1]
