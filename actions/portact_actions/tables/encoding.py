"""Bytes into text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

import chardet

from portact.errors import DefinitionError
from portact_actions.tables.report import LoadReport

# What spreadsheet programs write. A table has few words, and among all of chardet's encodings a rare one
# often wins by chance.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "gb18030"),
)
_BLOCK_BYTES = 4096


def choose_encoding(path: Path, given: str | None, report: LoadReport) -> str:
    """The caller's encoding, or else chardet's answer. It is recorded in the report."""
    if given:
        report.encoding = given
        return given
    answer = chardet.detect(_sample(path), include_encodings=_ENCODINGS, compat_names=False)
    encoding = answer["encoding"]
    if encoding in (None, "ascii", "utf-8-sig"):
        encoding = "utf-8"
    if encoding != "cp1252" and not encoding.startswith("utf"):
        report.warnings.append(
            f"It is not UTF-8, and was read as {encoding} on a guess. Pass encoding={encoding!r} to confirm. "
            "If letters look wrong, pass another, such as 'cp1252' (Western Europe) or 'mac_roman'."
        )
    report.encoding = encoding
    return encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIOWrapper]:
    """Open a text file past its byte order mark."""
    try:
        file = path.open(encoding=encoding, newline="")
    except LookupError:
        raise DefinitionError(f"encoding is {encoding!r}. Give one of Python's, such as 'cp1252'.") from None
    with file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError as error:
            raise DefinitionError(
                f"it is not all {encoding} text ({error}). Pass encoding=, or save it as UTF-8."
            ) from None


def _sample(path: Path) -> bytes:
    """The file from where it stops being ASCII, since chardet reads only the start of what it is given."""
    with path.open("rb") as file:
        block = first = file.read(_BLOCK_BYTES)
        while block and block.isascii():
            block = file.read(_BLOCK_BYTES)
        return block + file.read(chardet.DEFAULT_MAX_BYTES) or first
