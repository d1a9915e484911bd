"""The private folder in which an embedded engine keeps its copies of the tables."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from portact.errors import DefinitionError
from portact_actions.generating.secrets import is_secret_column
from portact_actions.sql.duck_settings import connect
from portact_actions.sql.schema import Column, Table, quote
from portact_actions.sql.selection import Selection
from portact_actions.tables.load import load
from portact_actions.tables.report import LoadReport


class ScratchEngine(ABC):
    """The base class of engines that keep copies of their tables in a temporary folder."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._folder = Path(tempfile.mkdtemp(prefix="portact-"))
        self._remove = weakref.finalize(self, _remove, self._folder, os.getpid())
        self._tables: dict[str, Table] = {}
        self._lock = threading.Lock()

    def add(
        self,
        name: str,
        source: object,
        description: str | None,
        overrides: Mapping[str, Any],
        selection: Selection,
    ) -> LoadReport:
        """Load a table. One of the same name is replaced, but only once the new one has loaded."""
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            file = Path(scratch, "loaded.duckdb")
            table, report = load(name, source, overrides, file, self._memory)
            if selection:
                table = self._narrow(table, file, selection)
            # A note may quote a cell.
            columns = tuple(replace(c, note=None) if is_secret_column(table, c) else c for c in table.columns)
            self._keep(replace(table, description=description, columns=columns), file)
        return report

    def _narrow(self, table: Table, file: Path, selection: Selection) -> Table:
        """Drop the hidden columns from the copy, so that no query can reach them."""
        selection.record_added(key(table.name), table)
        selected = selection.apply([table])
        if not selected:
            raise DefinitionError(
                f"Table {table.name!r} is hidden by tables, exclude_tables or exclude_columns. Change them."
            )
        hidden = selection.hidden_columns(table)
        with closing(connect(str(file), file.parent, self._memory)) as db:
            for name in hidden:
                db.execute(f"ALTER TABLE t DROP COLUMN {quote(name)}")
        return replace(table, columns=tuple(_without_mention(c, hidden) for c in selected[0].columns))

    def catalog(self) -> list[Table]:
        """The tables that have been added."""
        return list(self._tables.values())

    def close(self) -> None:
        """Delete the folder."""
        self._remove()

    @abstractmethod
    def _keep(self, table: Table, file: Path) -> None:
        """Take over the table `t` of a DuckDB file, and list it in `_tables` under `key(table.name)`."""


def key(name: str) -> str:
    """A table's name as the engines compare it: they ignore case, but only in ASCII letters."""
    return name.encode().lower().decode()


def _without_mention(column: Column, hidden: set[str]) -> Column:
    """A note may name another column and quote it, as one on signs does."""
    is_named = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", column.note or "") for name in hidden)
    return replace(column, note=None) if is_named else column


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker that exits must leave its parent's tables alone.
        shutil.rmtree(folder, ignore_errors=True)
