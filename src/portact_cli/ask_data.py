"""The data of `portact ask`: its files or its database, and the tables that are chosen."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin, get_type_hints
from urllib.parse import quote

from rich.console import Console

from portact import DefinitionError
from portact_cli.display import plain

if TYPE_CHECKING:
    from portact_actions import SQLExecutor

_HOW_TO_PASS = "Pass such an option as --read KEY=VALUE, or for one table as --read TABLE.KEY=VALUE."
_PACKED = re.compile(r"(?<=\.\w{3})\.(?:gz|bz2|xz|zip)$|\.(?:gz|bz2|xz)$", re.IGNORECASE)


def database_url(given: str) -> str | None:
    """The URL of a SQLite or DuckDB file. `None` for anything else."""
    try:
        path = Path(given).expanduser()
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(16)
    except (OSError, RuntimeError):
        return None
    if start == b"SQLite format 3\0":
        return f"sqlite:///{quote(str(path))}"
    return f"duckdb:///{quote(str(path))}" if start[8:12] == b"DUCK" and b"\0" in start else None


def included(options: list[str]) -> dict[str, list[str]]:
    """The columns of each table that `--include-table` names."""
    tables: dict[str, list[str]] = {}
    for option in options:
        name, _, columns = option.partition("=")
        tables.setdefault(name, []).extend(column.strip() for column in (columns or "*").split(","))
    return tables


def named_files(tables: list[str]) -> dict[str, str]:
    """The path of each table, by its name."""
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


def is_read(path: Path, sources: Iterable[str]) -> bool:
    """Whether `path` is one of these files, is in one of these folders, or fits one of these patterns."""
    path = path.resolve()
    resolved = [Path(source).expanduser().resolve() for source in sources]
    return any(path.is_relative_to(source) or path.match(str(source)) for source in resolved)


def load(executor: SQLExecutor, paths: dict[str, str], read: list[str], progress: Console) -> None:
    """Add the files, and print how each was read."""
    reports = []
    for name, overrides in _overrides(read, list(paths)).items():
        with warnings.catch_warnings(action="ignore"):  # The report holds them.
            report = executor.add_table(name, Path(paths[name]).expanduser(), **overrides)
        progress.print(plain(str(report), "yellow" if report.warnings else "dim"), soft_wrap=True)
        reports.append(report)
    if any(report.warnings or "Pass " in str(report) for report in reports):
        progress.print(plain(_HOW_TO_PASS, "dim"))


def _overrides(read: list[str], tables: list[str]) -> dict[str, dict[str, Any]]:
    from portact_actions.tables.options import Overrides

    overrides: dict[str, dict[str, Any]] = {table: {} for table in tables}
    for given in read:
        subject, equals, text = given.partition("=")
        table, _, key = subject.rpartition(".")
        if not equals or not tables or (table and table not in tables):
            known = ", ".join(tables) or "none"
            raise DefinitionError(f"--read {given} fits no file. {_HOW_TO_PASS} The tables are: {known}.")
        if key not in (keys := get_type_hints(Overrides)):
            raise DefinitionError(f"--read knows no {key!r}. The keys are {', '.join(keys)}.")
        try:
            value = json.loads(text) if get_origin(keys[key]) in (Mapping, Sequence) else text
        except ValueError as error:
            raise DefinitionError(f"--read {key} takes JSON, in quotes for the shell ({error}).") from None
        for name in [table] if table else tables:
            overrides[name][key] = value
    return overrides
