"""`portact ask`: answer a question about files or a database."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from portact import DefinitionError
from portact_cli.ask_conversation import converse
from portact_cli.ask_data import database_url, included, load, named_files
from portact_cli.ask_session import Session
from portact_cli.charts import ChartFile, ChartPath
from portact_cli.display import AsJson

_LIMITS_WHEN_SAVING = {"max_rows": 1_000_000, "max_memory": "2GB"}


def command(
    model: Annotated[str, typer.Option(help="A LiteLLM name, such as mistral/mistral-small-latest.")],
    question: Annotated[
        str | None, typer.Argument(help="In any language. Without one, a conversation.")
    ] = None,
    table: Annotated[
        list[str] | None, typer.Option(help="A file, folder or quoted pattern, or name=file. Repeatable.")
    ] = None,
    read: Annotated[list[str] | None, typer.Option(help="How to read files, as in sheet=2024.")] = None,
    url: Annotated[str | None, typer.Option(help="A database's URL, or a SQLite or DuckDB file.")] = None,
    base_url: Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint for the model.")] = None,
    metadata: Annotated[Path | None, typer.Option(help="A YAML file that describes the tables.")] = None,
    examples: Annotated[Path | None, typer.Option(help="A YAML file of verified questions and SQL.")] = None,
    include_table: Annotated[
        list[str] | None, typer.Option(help="Show only this table, or name=column,column. Repeatable.")
    ] = None,
    exclude_table: Annotated[list[str] | None, typer.Option(help="A table to hide. Repeatable.")] = None,
    exclude_column: Annotated[list[str] | None, typer.Option(help="A column to hide. Repeatable.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where to save the rows: .csv, .xlsx or .parquet.")] = None,
    chart: ChartPath = None,
    rows: Annotated[int, typer.Option(min=1, help="The most rows to print.")] = 30,
    max_rows: Annotated[
        int | None, typer.Option(min=1, help="The most rows of an answer: 100,000, or a million with --out.")
    ] = None,
    max_memory: Annotated[
        str | None, typer.Option(help="Memory for a query and its rows: 384MB, or 2GB with --out.")
    ] = None,
    query_timeout: Annotated[float, typer.Option(help="Seconds for one query.")] = 30,
    timeout: Annotated[float, typer.Option(help="Seconds for the whole answer.")] = 600,
    as_json: AsJson = False,
) -> None:
    """Answer a question about files or a database, with SQL, rows and a chart."""
    from portact import LLM, RouterAgent
    from portact_actions import data_router
    from portact_actions.exporting import ExportingExecutor

    files, url = _data(table or [], url, question)
    output_format, progress = ChartFile(chart, "chart").output_format, Console(stderr=True)
    with ExportingExecutor(
        url=url,
        tables=included(include_table or []) or None,
        exclude_tables=exclude_table or (),
        exclude_columns=exclude_column or (),
        timeout=query_timeout,
        **_limits(max_rows, max_memory, is_saving=out is not None),
    ) as executor:

        def router() -> RouterAgent:
            # A conversation may start the file of examples, and add to it between two questions.
            known = examples if examples and (question is not None or examples.exists()) else ()
            return data_router(
                llm, executor, metadata=metadata, examples=known, output_format=output_format, timeout=timeout
            )

        session = Session(router, executor, list(files.values()), progress, out, chart, rows, as_json)
        with progress.status("Loading"):
            load(executor, files, read or [], progress)
            if files:
                executor.tables()  # A misspelt name to hide ends the command now, and not each question.
            llm = LLM(model, api_base=base_url)
        if question is None:
            router()  # A fault in a YAML file ends the command now, and not each question.
            converse(session, examples, progress)
        else:
            session.ask(question)


def _limits(max_rows: int | None, max_memory: str | None, *, is_saving: bool) -> dict[str, Any]:
    """The limits that replace the executor's own. A file is worth more rows than a terminal is."""
    limits: dict[str, Any] = dict(_LIMITS_WHEN_SAVING) if is_saving else {}
    if max_rows:
        limits["max_rows"] = max_rows
    if max_memory:
        limits["max_memory"] = max_memory
    return limits


def _data(tables: list[str], url: str | None, question: str | None) -> tuple[dict[str, str], str | None]:
    """The files by their tables' names, or else the database's URL."""
    if bool(tables) == bool(url):
        raise DefinitionError("Give the data either as --table FILE or as --url URL.")
    if url:
        return {}, database_url(url) or url
    if question and os.path.isfile(question) and Path(question).suffix:
        raise DefinitionError(
            f"{question} is a file, and not a question. Put --table before each file, or a pattern in quotes."
        )
    if len(tables) == 1 and (url := database_url(tables[0])):
        return {}, url
    return named_files(tables), None
