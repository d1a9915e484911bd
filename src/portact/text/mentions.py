"""Finding where a text mentions a value: as whole words in any letter case, or as a number."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

Span = tuple[int, int]
"""The start and the end of a part of a text."""

Path = tuple[str | int, ...]
"""The keys and list positions that lead to a part of some JSON data."""

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
"""The characters of Chinese and Japanese, which put no spaces between words."""

LETTER = rf"[^\W_{UNSPACED}]"
"""A letter or a digit that joins its neighbours in one word."""

_SMALL_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty"""
_NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL_NUMBERS.split())}
_DIGITS = r"-?(?:[0-9]{1,3}(?:,[0-9]{3}){1,9}|[0-9]{1,30})(?:\.[0-9]{1,30})?"
_NUMBER = re.compile(
    rf"(?<!{LETTER})(?<![0-9]\.)(?:{_DIGITS}|{'|'.join(_NUMBER_WORDS)})(?!{LETTER}|\.[0-9])", re.IGNORECASE
)
_IS_LETTER = re.compile(LETTER).fullmatch


def number_in(text: str) -> int | float | None:
    """The number that the whole of `text` spells, in digits or as an English word up to twenty."""
    if not _NUMBER.fullmatch(text):
        return None
    if text.isalpha():
        return _NUMBER_WORDS.get(text.lower())
    number = Decimal(text.replace(",", ""))
    return int(number) if number == int(number) else float(number)


def mentions(value: Any, text: str) -> Iterator[Span]:
    """Each place where `text` has `value`, which is text or a number. A part of a word does not count."""
    if (
        isinstance(value, str) and value.strip() and len(value) <= len(text)
    ):  # A long pattern is slow to build.
        for found in re.finditer(re.escape(value), text, re.IGNORECASE):
            if not _splits_a_word(text, found.start()) and not _splits_a_word(text, found.end()):
                yield found.span()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        for found in _NUMBER.finditer(text):
            if number_in(found[0]) == value:
                yield found.span()


def leaves(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value in JSON data that is no list or object, with its path."""
    if isinstance(data, Mapping):
        for key, item in data.items():
            yield from leaves(item, (*path, str(key)))
    elif isinstance(data, list | tuple):
        for position, item in enumerate(data):
            yield from leaves(item, (*path, position))
    else:
        yield path, data


def _splits_a_word(text: str, position: int) -> bool:
    return 0 < position < len(text) and bool(_IS_LETTER(text[position - 1]) and _IS_LETTER(text[position]))
