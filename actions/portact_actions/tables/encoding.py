"""Bytes into text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

from charset_normalizer import from_bytes

from portact.errors import DefinitionError
from portact_actions.tables.report import LoadReport

_SAMPLE_BYTES = 1 << 20
_REMEDY = "Pass encoding=, or save it as UTF-8."
# What other code pages look like when they are read as Windows-1252.
_GARBLED = re.compile(
    r"[À-ÿ]{4}"  # Accents alone: Cyrillic, Greek.
    r"|[^\W\d_][\u201a\u0192\u02c6‡£¥¡¢¤¹³¼¾¿][a-z]"  # A sign inside a word: Polish, DOS.
    r"|[a-z][ŠŽŸÀ-Þ]"  # A capital inside a word: Mac.
    r"|[ðýþÐÝÞ]|[ìø][a-z]*[áí]|[áí][a-z]*[ìèø]"  # Letters that are rare, or rare together: Turkish, Czech.
)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIOWrapper]:
    """Open a text file past its byte order mark. With no `encoding`, that is detected."""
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


def note_encoding(path: Path, given: str | None, used: str, report: LoadReport) -> None:
    """Record the encoding in the report, and warn if the text looks garbled.

    Almost any bytes are valid Windows-1252, so only the words can show that it was the wrong guess.
    """
    report.encoding = used
    if given or used != "cp1252":
        return
    words = re.findall(r"[^\s,;|\"]+", _sample(path).decode(used, "replace"))
    if word := next((word for word in words if not word.isascii() and _GARBLED.search(word)), None):
        report.warnings.append(
            f"It was read as Windows-1252, which gives words such as {word[:40]!r}. If that is garbled, pass "
            "encoding=, such as 'cp1250' (Central Europe), 'cp1251' (Cyrillic) or 'mac_roman'."
        )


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
