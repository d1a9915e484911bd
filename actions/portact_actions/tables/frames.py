"""Sources that carry their own types: pandas and polars frames, and Parquet files."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from portact.errors import DefinitionError
from portact_actions.sql.duck_settings import make_room
from portact_actions.sql.schema import literal, quote
from portact_actions.tables.delimited import exact_path
from portact_actions.tables.files import File
from portact_actions.tables.report import LoadReport

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _ArrowStream:
    """Hides that a frame is from polars, for which DuckDB would import pyarrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def parquet_columns(db: DuckDBPyConnection, path: Path) -> list[str]:
    """The names of a Parquet file's columns."""
    scan = f"read_parquet({exact_path(path)}, hive_partitioning=false)"
    return [name for name, *_ in db.execute(f"DESCRIBE FROM {scan}").fetchall()]


def copy_parquet(db: DuckDBPyConnection, files: list[File], file_column: str | None) -> None:
    """Load Parquet files as one table, with their own types."""
    paths = ", ".join(exact_path(file.path) for file in files)
    relation = f"read_parquet([{paths}], hive_partitioning=false, union_by_name={len(files) > 1})"
    if file_column:
        names = ", ".join(literal(file.name) for file in files)
        relation = f"(SELECT *, [{names}][file_index::BIGINT + 1] AS {quote(file_column)} FROM {relation})"
    _copy(db, relation)


def copy_frame(db: DuckDBPyConnection, frame: Any, report: LoadReport) -> None:
    """Load a pandas or polars frame, or any Arrow stream, with its own types."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(frame, polars.LazyFrame):
        frame = frame.collect()
    if pandas and isinstance(frame, pandas.DataFrame):
        # By default the type of an object column comes from a sample, and later values are forced into it.
        db.execute(f"SET pandas_analyze_sample = {max(1, len(frame))}")
        db.register("frame", _flat(frame, report))
    elif hasattr(frame, "__arrow_c_stream__"):
        db.register("frame", _ArrowStream(frame))
    else:
        raise DefinitionError(
            f"the source is a {type(frame).__name__}. Give a file's path, or a pandas or polars frame."
        )
    _copy(db, "frame")


def _flat(frame: Any, report: LoadReport) -> Any:
    """DuckDB drops the index without a word, and knows neither periods nor levels of column names."""
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
        report.notes.append("The frame's index became its first column.")
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame]
    frame = frame.set_axis(names, axis="columns")
    unknown = [name for name, kind in frame.dtypes.items() if kind.name.startswith(("period", "interval"))]
    return frame.astype(dict.fromkeys(unknown, "string")) if unknown else frame


def _copy(db: DuckDBPyConnection, relation: str) -> None:
    described = db.execute(f"DESCRIBE FROM {relation}").fetchall()
    make_room(db, len(described))
    columns = ", ".join(f"{_portable(quote(name), kind)} AS {quote(name)}" for name, kind, *_ in described)
    db.execute(f"CREATE TABLE t AS SELECT {columns} FROM {relation}")


def _portable(column: str, kind: str) -> str:
    if kind in ("FLOAT", "DOUBLE"):
        return f"CASE WHEN NOT isnan({column}) THEN {column} END"  # One NaN would make every average NaN.
    return f"{column}::VARCHAR" if kind.startswith("ENUM") else column
