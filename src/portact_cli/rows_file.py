"""The file that a command saves its rows in."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from portact import DefinitionError
from portact.errors import MissingExtra
from portact_cli.row_formats import WRITERS


class RowsFile:
    """The path of a CSV, xlsx or Parquet file, checked before any model is called.

    Args:
        option: How the user gave the path, for messages.
    """

    def __init__(self, path: Path, option: str = "--out") -> None:
        path = path.expanduser()
        if path.suffix.lower() not in WRITERS:
            raise DefinitionError(f"{option} {path}: end the name in {', '.join(WRITERS)}.")
        if not path.parent.is_dir():
            raise DefinitionError(f"{option} {path}: there is no folder {path.parent}. Create it.")
        self.path = path.absolute()
        self._option = option

    def save(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        """As `write`, for one or more rows that name their columns."""
        return self.write(list(rows[0]), [list(row.values()) for row in rows])

    def write(self, names: list[str], rows: Sequence[Sequence[Any]]) -> list[str]:
        """Write a header and the rows. Returns a remark for each change that the format called for.

        If that fails, it raises `DefinitionError` and an older file stays.
        """
        target = self.path.resolve()
        try:
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                draft = Path(folder, "rows")
                remarks = WRITERS[self.path.suffix.lower()](names, rows, draft)
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
        except ImportError as error:
            raise MissingExtra.naming("data", error) from error
        except OSError as error:
            raise DefinitionError(
                f"{self._option} {self.path}: the rows cannot be saved ({error.strerror or error}). "
                "Close any program that has the file open, or give another name."
            ) from error
        return remarks
