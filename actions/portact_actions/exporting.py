"""An executor for a program that saves results in files, where dates and decimals keep their types."""

from __future__ import annotations

from functools import cached_property

from portact.calls.output import ActionOutput
from portact.errors import ActionError
from portact_actions.executor import SQLExecutor
from portact_actions.sql.results import Result


class ExportingExecutor(SQLExecutor):
    """A `SQLExecutor` that keeps its results, since running a query again may give other rows."""

    @cached_property
    def results(self) -> dict[str, Result]:
        """The result of each query, with its original values, until the caller clears this."""
        return {}

    def execute(self, sql_query: str) -> ActionOutput:
        """
        Args:
            sql_query: One SELECT statement.
        """
        try:
            result = self._fetch(sql_query, self.max_rows, self.timeout, keep_originals=True)
        except ActionError as error:
            return ActionOutput(self.name, str(error), 0)
        self.results[sql_query] = result
        return ActionOutput(self.name, result.rows, note=result.note)
