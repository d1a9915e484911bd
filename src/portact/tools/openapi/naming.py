"""A readable and legal name for each operation."""

from __future__ import annotations

import keyword
import re
import unicodedata

from portact.schema.names import is_legal
from portact.tools.openapi.document import Entry
from portact.tools.openapi.servers import TEMPLATE_VARIABLE

_LONGEST = 63
_WORD_START = re.compile(r"(?=_)|(?<=[a-z0-9])(?=[A-Z])")


def action_names(entries: list[Entry]) -> list[str]:
    """A distinct name for each entry. An id that is a legal name is kept, and a repeat is numbered."""
    own_ids = {entry.id for entry in entries if is_legal(entry.id)}
    taken: set[str] = set()
    counts: dict[str, int] = {}
    names = []
    for entry in entries:
        stem = _stem(entry)
        name = _shortened(stem, _LONGEST)
        while name in taken or (name in own_ids and name != entry.id):
            counts[stem] = counts.get(stem, 1) + 1
            suffix = f"_{counts[stem]}"
            name = _shortened(stem, _LONGEST - len(suffix)) + suffix
        taken.add(name)
        names.append(name)
    return names


def _stem(entry: Entry) -> str:
    if is_legal(entry.id):
        return entry.id
    words = _words(entry.id)
    if not words or words[0][0].isdigit():
        words = [entry.method.lower(), *_words(TEMPLATE_VARIABLE.sub(r"/by/\1/", entry.path))]
    stem = "_".join(words)
    return f"{stem}_" if keyword.iskeyword(stem) else stem


def _words(text: str) -> list[str]:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.findall(r"[A-Za-z0-9]+", unaccented)


def _shortened(name: str, length: int) -> str:
    """Abbreviate the longest words. None is left out, as long ids often differ in only one."""
    if len(name) <= length:
        return name
    words = _WORD_START.split(name)
    for longest in range(length, 3, -1):
        abbreviated = "".join(word[:longest] for word in words)
        if len(abbreviated) <= length:
            break
    return abbreviated[:length]
