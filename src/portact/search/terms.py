"""Splitting text into the terms by which it is searched."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from itertools import groupby, pairwise

from portact.search.english import STOP_WORDS, stem

_ASCII_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic, are often left out.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]")
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces. Korean joins particles to a word.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)
_IDEOGRAPH = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")


def terms(text: str) -> list[str]:
    """The terms of `text`: its words in lower case, without accents, English endings or stop words.

    An identifier such as `getUserByID` is split into its words. A script that has no spaces gives pairs of
    neighbouring characters.
    """
    return [term for piece in text.split() for term in _terms_of_piece(piece)]


@lru_cache(maxsize=8192)
def _terms_of_piece(piece: str) -> tuple[str, ...]:
    words = _ASCII_WORD.findall(piece) if piece.isascii() else _words(piece)
    folded = (word.casefold() for word in words)
    return tuple(stem(word) for word in folded if word not in STOP_WORDS)


def _words(piece: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", piece)))
    words: list[str] = []
    for kind, characters in groupby(plain, _kind_of):
        run = "".join(characters)
        if kind == "unspaced":
            pairs = [first + second for first, second in pairwise(run)]
            words += [*pairs, *_IDEOGRAPH.findall(run)] or [run]
        elif kind == "letter":
            words += _split_at_capitals(run)
        elif kind == "digit":
            words.append(run)
    return words


def _kind_of(character: str) -> str | None:
    category = unicodedata.category(character)[0]
    if category == "N":
        return "digit"
    if category not in "LM":  # Marks count, as the vowels of Indian scripts are marks.
        return None
    return "unspaced" if _UNSPACED.match(character) else "letter"


def _split_at_capitals(run: str) -> list[str]:
    if run.isascii():
        return _ASCII_WORD.findall(run)
    starts = [index for index in range(1, len(run)) if run[index].isupper() and run[index - 1].islower()]
    return [run[start:end] for start, end in pairwise([0, *starts, len(run)])]
