"""`portact ask`: answer a question about files or a database."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from portact import DefinitionError, ModelError
from portact.errors import PortactError
from portact.view import RunView
from portact_cli.charts import ChartFile, ChartPath
from portact_cli.display import AsJson, plain, print_json, print_rows, print_sql
from portact_cli.rows_file import RowsFile

if TYPE_CHECKING:
    from portact import RunResult
    from portact_actions import SQLExecutor

_HOW_TO_PASS = "Pass such an option as --read KEY=VALUE, or for one table as --read TABLE.KEY=VALUE."
_PACKED = re.compile(r"(?<=\.\w{3})\.(?:gz|bz2|xz|zip)$|\.(?:gz|bz2|xz)$", re.IGNORECASE)
_GIVEN_AS_JSON = ("null_values", "types", "fill_down", "signs")


def command(
    model: Annotated[str, typer.Option(help="A LiteLLM name, such as mistral/mistral-small-latest.")],
    question: Annotated[
        str | None, typer.Argument(help="In any language. Without one, a conversation.")
    ] = None,
    table: Annotated[list[str] | None, typer.Option(help="A file, or name=file. Repeatable.")] = None,
    read: Annotated[list[str] | None, typer.Option(help="How to read files, as in sheet=2024.")] = None,
    url: Annotated[str | None, typer.Option(help="A database's URL, instead of files.")] = None,
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint for the model.")] = None,
    metadata: Annotated[Path | None, typer.Option(help="A YAML file that describes the tables.")] = None,
    examples: Annotated[Path | None, typer.Option(help="A YAML file of verified questions and SQL.")] = None,
    exclude_table: Annotated[list[str] | None, typer.Option(help="A table to hide. Repeatable.")] = None,
    exclude_column: Annotated[list[str] | None, typer.Option(help="A column to hide. Repeatable.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where to save the rows: .csv, .xlsx or .parquet.")] = None,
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
    output_format, progress = ChartFile(chart, "chart").output_format, Console(stderr=True)
    rows_file = RowsFile(out) if out else None
    with SQLExecutor(
        url=url, exclude_tables=exclude_table or (), exclude_columns=exclude_column or ()
    ) as executor:
        with progress.status("Loading"):
            _load(executor, _named(table or []), read or [], progress)
            llm = LLM(model, api_base=base_url)

        def answer(asked: str, history: list[dict[str, Any]]) -> RunResult:
            # A conversation may start the file of examples, and add to it between two questions.
            known = examples if examples and (question is not None or examples.exists()) else ()
            router = data_router(
                llm, executor, metadata=metadata, examples=known, output_format=output_format, timeout=timeout
            )
            with RunView(progress, answer=False) as view:
                result = router.run(asked, history=history, on_event=view)
            _deliver(result, chart, rows_file, rows, as_json, progress)
            return result

        if question is None:
            _converse(answer, examples, progress)
        else:
            answer(question, [])


def _converse(
    answer: Callable[[str, list[dict[str, Any]]], RunResult], examples: Path | None, progress: Console
) -> None:
    """Answer each line of standard input. A failure is printed, and the conversation goes on."""
    progress.print(
        plain("Ask a question. /keep saves the answer as an example, /new starts over, /quit ends.", "dim")
    )
    history: list[dict[str, Any]] = []
    questions: list[str] = []
    sql = None
    while True:
        try:
            line = progress.input("> ").strip()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            if line == "/quit":
                return
            if line == "/new":
                history, questions, sql = [], [], None
            elif line.partition(" ")[0] == "/keep":
                _keep(examples, line.removeprefix("/keep").strip() or " / ".join(questions[-3:]), sql)
                progress.print(plain(f"Kept in {examples}.", "dim"))
            elif line:
                sql = None
                result = answer(line, history)
                history, questions, sql = result.messages, [*questions, line], _sql(result)
        except PortactError as error:
            progress.print(plain(str(error), "red"))


def _keep(examples: Path | None, question: str, sql: str | None) -> None:
    from portact_actions.generating.examples import Example, keep_example

    if examples is None:
        raise DefinitionError("There is no file to keep it in. Start with --examples FILE.")
    if sql is None:
        raise DefinitionError("There is no query to keep. Ask a question first.")
    keep_example(examples, Example(question, sql))


def _deliver(
    result: RunResult, chart: Path | None, out: RowsFile | None, rows: int, as_json: bool, progress: Console
) -> None:
    """Print an answer, and save its chart and rows. Raises `ModelError` if there is no answer."""
    file = ChartFile(chart, "chart")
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
    if out and result.output and isinstance(result.output, list):
        out.save(result.output)
        progress.print(plain(f"Rows saved in {out.path}", "dim"), soft_wrap=True)
    elif out:
        progress.print(plain(f"{out.path} was not written, as there are no rows.", "yellow"))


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
            stem = Path(_PACKED.sub("", given)).stem
            name, path = re.sub(r"\W+", "_", stem).strip("_") or "data", given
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
    calls = [call for call in result.tool_calls if call.name == "sql_executor"]
    # If a second query fails, the rows are the first one's.
    calls = [call for call in calls if call.status != "failed"] or calls
    queries = [call.arguments["sql_query"] for call in calls]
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
