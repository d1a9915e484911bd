"""Running and printing the three parts of the demo."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from portact import RunResult
from portact.testing import Endpoint, ScriptedModel
from portact.view import RunView
from portact_actions import PlotAction, SQLExecutor
from portact_cli.ask_session import print_answer
from portact_cli.charts import ChartFile
from portact_cli.demo import script
from portact_cli.demo.job import FRAMEWORKS, Job
from portact_cli.demo.learning import learn_then_lose_the_model
from portact_cli.display import plain

_SCRIPTED = (
    "The model is scripted, so this needs no key. The agents, the SQL engine, the data and the chart are "
    "real. For a real model, add --base-url and --model."
)


def tour(console: Console, real: Endpoint | None, file: ChartFile, timeout: float) -> bool:
    """Run the demo. Returns whether both routers answered and, with the scripted model, every agent too."""
    console.print(
        "\n[bold]portact[/]  Write a tool once, run it in any agent framework, behind a fallback.\n"
    )
    console.print(plain(f"The model is {real.model}." if real else _SCRIPTED, "yellow"))
    threading.Thread(target=_warm_up, args=(file,), daemon=True).start()
    with ScriptedModel(script.capable) as capable, ScriptedModel(script.stuck) as stuck, SQLExecutor() as sql:
        with console.status("Loading the data and the model client"):
            job = Job(sql, real or Endpoint(capable.base_url, "scripted"), timeout)
        console.print(
            plain("\nData      ", "dim").append(f"Gapminder, {job.rows:,} rows, 1952 to 2007", "not dim")
        )
        console.print(plain("Question  ", "dim").append(script.QUESTION, "not dim italic"))
        results = _in_each_framework(console, job)
        last = _through_the_fallback(console, job, Endpoint(stuck.base_url, "scripted"), file)
        _heading(console, "3. A router learns from the agent, and answers with no model")
        console.print(
            "This agent's model is scripted too. The router is told nothing but its runs.\n", style="dim"
        )
        alone = learn_then_lose_the_model(console, sql, timeout)
    have_agents_answered = real is not None or all(result.status == "answered" for result in results)
    return last.status == "fallback" and alone.learned and have_agents_answered


def _warm_up(file: ChartFile) -> None:
    """Start the chart renderer, which takes seconds, while the frameworks are imported."""
    for output_format in ("svg", file.output_format):
        PlotAction().invoke({"query": "", "dataset": [{"n": 1}], "output_format": output_format})


def _in_each_framework(console: Console, job: Job) -> list[RunResult]:
    _heading(console, "1. The same three actions, in three frameworks")
    results = []
    for framework, name in FRAMEWORKS.items():
        with console.status(f"Asking an agent of {name}"):
            results.append(job.guarded(framework).run(script.QUESTION))
    grid = Table(box=box.ROUNDED, border_style="dim", show_lines=True, width=min(console.width, 110))
    grid.add_column(style="dim", no_wrap=True)
    for name in FRAMEWORKS.values():
        grid.add_column(name, ratio=1, overflow="fold")
    grid.add_row("tool type", *(_native_type(job.actions[1].as_tool(name)) for name in FRAMEWORKS))
    rows: dict[str, Callable[[RunResult], Text]] = {"calls": _calls, "answer": _answer, "outcome": _outcome}
    for label, cell in rows.items():
        grid.add_row(label, *map(cell, results))
    console.print(grid)
    return results


def _through_the_fallback(console: Console, job: Job, stuck: Endpoint, file: ChartFile) -> RunResult:
    _heading(console, "2. An agent loops, and the router answers instead")
    console.print("This LangChain agent's model is scripted to repeat one fruitless query.\n", style="dim")
    guarded = job.with_fallback(stuck, file.output_format)
    with RunView(console, answer=False) as view:
        result = guarded.run(script.QUESTION, on_event=view)
    if result.artifacts:
        file.save(result.artifacts[-1])
    if result.status == "failed":
        console.print(plain(f"No answer. {result.attempts[-1].error}", "red"))
    else:
        print_answer(console, result, file, 12)
    return result


def _heading(console: Console, title: str) -> None:
    console.print(f"\n{title}\n", style="bold cyan", highlight=False)


def _native_type(tool: Any) -> Text:
    native = next(cls for cls in type(tool).__mro__ if not cls.__module__.startswith("portact"))
    return plain(f"{native.__module__.partition('.')[0]} {native.__name__}")


def _calls(result: RunResult) -> Text:
    lines = (
        plain(call.name) + plain(f" {call.status}", "green" if call.status == "ok" else "red")
        for call in result.tool_calls
    )
    return Text("\n").join(lines) or plain("none", "dim")


def _answer(result: RunResult) -> Text:
    failed = result.status == "failed"
    return plain(str(result.error if failed else result.output)[:300], "red" if failed else "")


def _outcome(result: RunResult) -> Text:
    steps, charts = len(result.steps), len(result.artifacts)
    status = plain(result.stop_reason or result.status, "bold red" if result.stop_reason else "bold green")
    counts = f"\n{steps} request{'s' * (steps != 1)}, {charts} chart{'s' * (charts != 1)}"
    return Text.assemble(status, counts)
