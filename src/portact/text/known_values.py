"""`KnownValues`: the values that some texts hold whole, and not as a part of a longer id, number or date."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from portact.text.mentions import LETTER, number_in

_TOKEN = re.compile(rf"{LETTER}+(?:[._@-]{LETTER}+)*")
"""A word, or an id such as `ORD-12` or an email address."""

_JOINED = re.compile(rf"{LETTER}[._@-]?{LETTER}")
_START_OF_A_TIME = re.compile(r"(?<=[0-9]{4}-[0-9]{2}-[0-9]{2})t(?=[0-9])")
_NO_NUMBERS = re.compile(
    r"(?<![0-9])(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,4}/[0-9]{1,2}/[0-9]{1,4}|[0-9]{1,2}(?::[0-9]{2}){1,2})(?![0-9])"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
"""Dates, times and UUIDs, whose parts are no numbers of their own."""

_NUMBER = re.compile(rf"(?<!{LETTER})(?<![0-9]\.)-?[0-9]++(?:[.,][0-9]++(?!{LETTER}))*(?!{LETTER}|\.[0-9])")
_THOUSANDS = re.compile(r"-?[0-9]{1,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")


class KnownValues:
    """Letter case and the kind of white space do not count. A word or a number is found in constant time."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = _START_OF_A_TIME.sub(" ", "\n".join(texts).casefold())

    def has(self, value: str | int | float, *, is_id: bool = False) -> bool:
        """Whether the texts hold the value. "One" is mostly a pronoun, so it gives no id."""
        text = _START_OF_A_TIME.sub(" ", " ".join(str(value).casefold().split()))
        number = number_in(text) if isinstance(value, str) else value
        if number is None:
            return text in self._tokens if _TOKEN.fullmatch(text) else self._has_phrase(text)
        if re.match(r"0[0-9]", text):  # "007" is not 7.
            return text in self._numerals
        is_spelt_out = number in self._spelt_numbers and not (is_id and number == 1)
        return number in self._numbers or text in self._numerals or is_spelt_out

    @cached_property
    def _tokens(self) -> set[str]:
        return set(_TOKEN.findall(self._text))

    @cached_property
    def _spelt_numbers(self) -> set[int | float | None]:
        return {number_in(token) for token in self._tokens if token.isalpha()}

    @cached_property
    def _numerals(self) -> set[str]:
        """Each number as it is written. Commas may also separate numbers, as in a list or a row of CSV."""
        text, numerals = _NO_NUMBERS.sub(" ", self._text), set[str]()
        for found in _NUMBER.finditer(text):
            numerals.update((found[0], found[0].removeprefix("-")))
            start, end = found.span()
            may_be_a_row = text[start - 1 : start] in ("\n", ",") or re.match(r",\S", text[end : end + 2])
            if may_be_a_row or not _THOUSANDS.fullmatch(found[0]):
                numerals.update(found[0].split(","))
        return numerals

    @cached_property
    def _numbers(self) -> set[int | float | None]:
        return set(map(number_in, self._numerals))

    @cached_property
    def _spaced_text(self) -> str:
        return " ".join(self._text.split())

    def _has_phrase(self, phrase: str) -> bool:
        text, start = self._spaced_text, -1
        while (start := text.find(phrase, start + 1)) >= 0:
            if not _splits_a_token(text, start) and not _splits_a_token(text, start + len(phrase)):
                return True
        return False


def _splits_a_token(text: str, position: int) -> bool:
    for start in range(max(0, position - 2), position):
        if (found := _JOINED.match(text, start)) and found.end() > position:
            return True
    return False
