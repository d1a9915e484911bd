"""A DuckDB connection that loads no extension, sees no Python variable, and keeps to its memory."""

from __future__ import annotations

import os
import uuid
from pathlib import Path

import duckdb

MAX_SPILL = "20GB"
_BYTES_PER_THREAD = 48_000_000
_BYTES_PER_COLUMN = 1_500_000
# Compressing text and long floats doubles the time to load a table, to halve a file that is temporary.
_SLOW_COMPRESSION = "alprd,dict_fsst,fsst,zstd"


def connect(database: str, folder: Path, memory: int) -> duckdb.DuckDBPyConnection:
    """Open a restricted connection, which may use `memory` and keeps temporary files in `folder`."""
    db = duckdb.connect(
        database,
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "memory_limit": f"{memory}B",
            # Each thread has buffers of its own, which on a large machine would use up the limit.
            "threads": max(1, min(os.cpu_count() or 1, memory // _BYTES_PER_THREAD)),
            "temp_directory": str(folder / f"spill-{uuid.uuid4().hex}"),
            "max_temp_directory_size": MAX_SPILL,
        },
    )
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    # DuckDB accepts this one in `config` too, and ignores it there.
    db.execute(f"SET disabled_compression_methods = '{_SLOW_COMPRESSION}'")
    return db


def make_room(db: duckdb.DuckDBPyConnection, columns: int) -> None:
    """Set the memory limit and the threads for writing a table of this width.

    Each thread that writes a table holds up to a row group of every column, so width sets a floor.
    """
    [(limit, threads)] = db.execute(
        "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
    ).fetchall()
    needed = columns * _BYTES_PER_COLUMN
    db.execute(f"SET memory_limit = '{max(limit, needed)}B'")
    db.execute(f"SET threads = {max(1, min(threads, limit // needed))}")
