"""`portact ask`: answer a question about files or a database."""

from __future__ import annotations

import json
import re
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from portact import DefinitionError, ModelError
from portact.view import RunView
from portact_cli.charts import ChartFile, ChartPath
from portact_cli.display import AsJson, plain, print_json, print_rows, print_sql

if TYPE_CHECKING:
    from portact import RunResult
    from portact_actions import SQLExecutor

_HOW_TO_PASS = "Pass such an option as --read KEY=VALUE, or for one table as --read TABLE.KEY=VALUE."
_GIVEN_AS_JSON = ("null_values", "types", "fill_down", "signs")


def command(
    question: Annotated[str, typer.Argument(help="In any language. Ask for a chart to get one.")],
    model: Annotated[str, typer.Option(help="A LiteLLM name, such as mistral/mistral-small-latest.")],
    table: Annotated[list[str] | None, typer.Option(help="A file, or name=file. Repeatable.")] = None,
    read: Annotated[list[str] | None, typer.Option(help="How to read files, as in sheet=2024.")] = None,
    url: Annotated[str | None, typer.Option(help="A PostgreSQL or SQLite URL, instead of files.")] = None,
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint for the model.")] = None,
    metadata: Annotated[Path | None, typer.Option(help="A YAML file that describes the tables.")] = None,
    chart: ChartPath = None,
    rows: Annotated[int, typer.Option(min=1, help="The most rows to print.")] = 30,
    timeout: Annotated[float, typer.Option(help="Seconds for the whole answer.")] = 600,
    as_json: AsJson = False,
) -> None:
    """Answer a question about files or a database, with SQL, rows and a chart."""
    from portact import LLM
    from portact_actions import SQLExecutor, data_router

    if bool(table) == bool(url):
        raise DefinitionError("Give the data either as --table FILE or as --url URL.")
    file, progress = ChartFile(chart, "chart"), Console(stderr=True)
    with SQLExecutor(url=url) as executor:
        with progress.status("Loading"):
            _load(executor, _named(table or []), read or [], progress)
            llm = LLM(model, api_base=base_url)
        router = data_router(
            llm, executor, metadata=metadata, output_format=file.output_format, timeout=timeout
        )
        with RunView(progress, answer=False) as view:
            result = router.run(question, on_event=view)
    if result.artifacts:
        file.save(result.artifacts[-1])
    if as_json:
        print_json(_as_json(result, file))
    else:
        print_answer(Console(), result, file, rows)
    plotted = any(call.name == "plot" for call in result.tool_calls)
    if chart and not plotted and result.output and isinstance(result.output, list):
        progress.print(plain(f'{chart} was not written. Add "as a chart" to the question.', "yellow"))
    if result.status == "failed":
        raise ModelError(f"No answer. {result.error}")


def print_answer(console: Console, result: RunResult, file: ChartFile, most_rows: int) -> None:
    """Print the SQL, the rows or text, and the chart's path from a run of `data_router`."""
    if sql := _sql(result):
        print_sql(console, sql)
    if isinstance(result.output, list):
        print_rows(console, result.output, most_rows)
    elif result.output is not None:
        console.print(plain(result.output))
    if note := getattr(result.native, "note", None):
        console.print(plain(f" {note}", "yellow"))
    if result.artifacts:
        console.print(
            plain("\nChart: ", "bold").append(plain(str(file.path), "not bold cyan")), soft_wrap=True
        )
    elif failed := [call for call in result.tool_calls if call.name == "plot" and call.status == "failed"]:
        console.print(plain(f"\nNo chart. {failed[-1].result}", "yellow"))


def _named(tables: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for given in tables:
        name, _, path = given.partition("=")
        if not path or Path(given).exists():
            name, path = re.sub(r"\W+", "_", Path(given).stem).strip("_") or "data", given
        if clash := next((other for other in paths if other.casefold() == name.casefold()), None):
            raise DefinitionError(
                f"{paths[clash]} and {path} would both be {name!r}. Write --table name=file."
            )
        paths[name] = path
    return paths


def _overrides(read: list[str], tables: list[str]) -> dict[str, dict[str, Any]]:
    from portact_actions.tables.options import Overrides

    overrides: dict[str, dict[str, Any]] = {table: {} for table in tables}
    for given in read:
        subject, equals, text = given.partition("=")
        table, _, key = subject.rpartition(".")
        if not equals or not tables or (table and table not in tables):
            known = ", ".join(tables) or "none"
            raise DefinitionError(f"--read {given} fits no file. {_HOW_TO_PASS} The tables are: {known}.")
        if key not in (keys := Overrides.__annotations__):
            raise DefinitionError(f"--read knows no {key!r}. The keys are {', '.join(keys)}.")
        try:
            value = json.loads(text) if key in _GIVEN_AS_JSON else text
        except ValueError as error:
            raise DefinitionError(f"--read {key} takes JSON, in quotes for the shell ({error}).") from None
        for name in [table] if table else tables:
            overrides[name][key] = value
    return overrides


def _load(executor: SQLExecutor, paths: dict[str, str], read: list[str], progress: Console) -> None:
    for name, overrides in _overrides(read, list(paths)).items():
        with warnings.catch_warnings(action="ignore"):  # The report holds them.
            report = executor.add_table(name, Path(paths[name]).expanduser(), **overrides)
        progress.print(plain(str(report), "yellow" if report.warnings else "dim"))
        if report.warnings:
            progress.print(plain(f"  {_HOW_TO_PASS}", "dim"))


def _sql(result: RunResult) -> str | None:
    queries = [call.arguments["sql_query"] for call in result.tool_calls if call.name == "sql_executor"]
    return queries[-1] if queries else None


def _as_json(result: RunResult, file: ChartFile) -> dict[str, Any]:
    has_rows = isinstance(result.output, list)
    return {
        "version": 1,
        "ok": result.status != "failed",
        "sql": _sql(result),
        "rows": result.output if has_rows else None,
        "text": None if has_rows else result.output,
        "note": getattr(result.native, "note", None),
        "chart": str(file.path) if result.artifacts else None,
        "error": result.error and str(result.error),
        "usage": asdict(result.usage),
    }
