"""The answers of `portact ask`: getting one, printing it and saving it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from portact import DefinitionError, ModelError
from portact.view import RunView
from portact_cli.ask_data import is_read
from portact_cli.charts import ChartFile
from portact_cli.display import plain, print_json, print_rows, print_sql
from portact_cli.rows_file import RowsFile

if TYPE_CHECKING:
    from portact import RouterAgent, RunResult
    from portact_actions.exporting import ExportingExecutor
    from portact_actions.sql.results import Result

_LIMIT_OPTIONS = {"row": "--max-rows", "memory": "--max-memory"}


class Session:
    """Answers questions in turn, each in the light of those before it.

    Args:
        router: Makes the agent for one question.
        sources: The files, folders and patterns that are read, and so are never written.
        most_rows: The most rows to print.

    Attributes:
        questions: Those that have been answered.
        sql: The query of the last answer. `None` if that was a text or a failure.
    """

    def __init__(
        self,
        router: Callable[[], RouterAgent],
        executor: ExportingExecutor,
        sources: list[str],
        progress: Console,
        out: Path | None,
        chart: Path | None,
        most_rows: int,
        as_json: bool,
    ) -> None:
        self._router, self._executor, self._sources, self._progress = router, executor, sources, progress
        self._chart, self._most_rows, self._as_json = chart, most_rows, as_json
        self._out = self._rows_file(out, "--out") if out else None
        self.questions: list[str] = []
        self.sql: str | None = None
        self._history: list[dict[str, Any]] = []

    def forget(self) -> None:
        """Start a new conversation."""
        self.questions, self.sql, self._history = [], None, []

    def ask(self, question: str) -> None:
        """Print an answer, and save its chart and rows. Raises `ModelError` if there is no answer."""
        self.sql = None
        self._executor.results.clear()
        with RunView(self._progress, answer=False) as view:
            result = self._router().run(question, history=self._history, on_event=view)
        if result.status != "failed":
            self.questions.append(question)
            self.sql, self._history = _sql(result), result.messages
        self._show(result)
        if result.status == "failed":
            raise ModelError(f"No answer. {result.error}")
        if self._out and self.sql:
            self._write(self._out, self._executor.results[self.sql])
        elif self._out:
            self._warn(f"{self._out.path} was not written, as the answer is a text.")
        elif self.sql and (limit := self._executor.results[self.sql].cut_by):
            self._warn(f"For all the rows, raise {_LIMIT_OPTIONS[limit]}.")

    def save(self, path: Path) -> None:
        """Save the rows of the last answer."""
        if self.sql is None:
            raise DefinitionError("There are no rows to save. Ask a question first.")
        self._write(self._rows_file(path, "/save"), self._executor.results[self.sql])

    def _show(self, result: RunResult) -> None:
        file = ChartFile(self._chart, "chart")
        if result.artifacts:
            file.save(result.artifacts[-1])
        if self._as_json:
            print_json(_as_json(result, file))
        else:
            print_answer(Console(), result, file, self._most_rows)
        if self._chart and result.status != "failed" and all(c.name != "plot" for c in result.tool_calls):
            if self.sql and result.output:
                self._warn(f'{self._chart} was not written. Add "as a chart" to the question.')
            else:
                self._warn(f"{self._chart} was not written, as there are no rows.")

    def _rows_file(self, path: Path, option: str) -> RowsFile:
        file = RowsFile(path, option)
        if is_read(file.path, self._sources):
            raise DefinitionError(f"{option} {path}: --table reads its data from there. Save it elsewhere.")
        return file

    def _write(self, file: RowsFile, result: Result) -> None:
        if result.cut_by:  # Whoever opens the file later could not tell that rows are missing.
            raise DefinitionError(
                f"{file.path} was not written, as the answer was cut after {len(result.rows):,} rows. "
                f"Raise {_LIMIT_OPTIONS[result.cut_by]}, or ask for less."
            )
        remarks = file.write(result.names, result.originals)
        count = f"{len(result.rows):,} row{'s' * (len(result.rows) != 1)}"
        self._progress.print(plain(f"{count} saved in {file.path}", "dim"), soft_wrap=True)
        for remark in remarks:
            self._warn(remark)

    def _warn(self, text: str) -> None:
        self._progress.print(plain(text, "yellow"), soft_wrap=True)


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
