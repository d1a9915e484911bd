"""Bytes into text."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

from charset_normalizer import from_bytes

from portact.errors import DefinitionError

_SAMPLE_BYTES = 1 << 20
_REMEDY = "Pass encoding=, or save it as UTF-8."


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIOWrapper]:
    encoding = encoding or _detect(path)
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
            raise DefinitionError(f"it is not all {encoding} text ({error}). {_REMEDY}") from None


def _detect(path: Path) -> str:
    # Unrestricted, the detector garbles most Windows-1252 files. Its score for "mess" is no guide either:
    # it takes a column of € for one, and ranks the mojibake of valid UTF-8 higher.
    matches = from_bytes(_sample(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise DefinitionError(f"it is not UTF-8, UTF-16 or Windows-1252 text. {_REMEDY}")
    return match.encoding.replace("_", "-")


def _sample(path: Path) -> bytes:
    """The first block that is not plain ASCII, as a large file is not held in memory."""
    with path.open("rb") as file:
        block = first = file.read(_SAMPLE_BYTES)
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        end = b""
        while not (end or block)[-1:].isascii() and len(end) < 4096 and (more := file.read(2)):
            end += more  # Not to cut a character in two.
    return block + end or first
