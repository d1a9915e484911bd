"""Text compared without regard to case, accents or punctuation."""

import re
import unicodedata

_LIGATURES = str.maketrans({"œ": "oe", "æ": "ae", "ø": "o", "ł": "l", "đ": "d", "ı": "i"})  # noqa: RUF001
_ALIKE = str.maketrans("kqzw", "ccsv")
_ACCENTS = re.compile("[\u0300-\u036f\u3099\u309a]")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")


def words(text: str) -> list[str]:
    """The words of `text`, in lower case and without accents."""
    return _WORD.findall(_plain(text))


def name_words(name: str) -> list[str]:
    """Like `words`, but `gdpPercap` is two."""
    return words(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def fold(text: str) -> str:
    """`text` in lower case, without accents or punctuation, and with single spaces."""
    return " ".join(words(text))


def stems(text: str) -> set[str]:
    """The starts of the longer words of a question or a name. `unitPrices` shares one with "price"."""
    return {word[:5].removesuffix("s") for word in name_words(text) if len(word) > 2}


def spelling(text: str) -> str:
    """Like `fold`, but with the signs that tell "C++" from "C", and "A-" from "A+"."""
    return re.sub(r"(?<=[^\W\d])[\s'\u2019_,.-]++(?=[^\W\d])", " ", _plain(text)).strip()


def sound(word: str) -> str:
    """Roughly how a folded word sounds, which many names keep across languages: Maroc, Morocco."""
    consonants = re.sub("(?<!^)[aeiouyh]", "", word.translate(_ALIKE))
    return re.sub(r"(.)\1+", r"\1", consonants)


def _plain(text: str) -> str:
    text = text.casefold()
    if text.isascii():
        return text
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).translate(_LIGATURES)
