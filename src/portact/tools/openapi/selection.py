"""Choosing operations by `include` and `exclude`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import translate

from portact.errors import DefinitionError, did_you_mean
from portact.tools.openapi.document import METHODS, Entry, as_text

Patterns = str | Iterable[str] | None


def selected(entries: list[Entry], names: list[str], include: Patterns, exclude: Patterns) -> list[int]:
    """The positions of the entries that match `include`, if it is given, and do not match `exclude`."""
    positions: dict[str, set[int]] = {}
    for position, (entry, name) in enumerate(zip(entries, names, strict=True)):
        tags = entry.get("tags")
        for label in (entry.id, name, entry.route, *map(as_text, tags if isinstance(tags, list) else [tags])):
            if label:
                positions.setdefault(label, set()).add(position)
    chosen = set(range(len(entries))) if include is None else _matching("include", include, positions)
    return sorted(chosen - _matching("exclude", exclude or (), positions))


def _matching(option: str, patterns: str | Iterable[str], positions: dict[str, set[int]]) -> set[int]:
    found: set[int] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not isinstance(pattern, str):
            raise DefinitionError(f'{option} holds {pattern!r}. Give operation ids, tags or "GET /path".')
        labels = _labels(pattern, positions)
        # "DELETE *" is a fair precaution for an API that has none. Any other miss is likely a slip.
        if not labels and (option == "include" or "*" not in pattern):
            remedy = (
                did_you_mean(pattern, list(positions), 0.7) or 'Give an operation id, a tag or "GET /path".'
            )
            raise DefinitionError(f"{option} holds {pattern!r}, which matches no operation. {remedy}")
        found.update(*(positions[label] for label in labels))
    return found


def _labels(pattern: str, positions: dict[str, set[int]]) -> set[str]:
    spellings = {pattern}
    method, space, path = pattern.partition(" ")
    if space and method.lower() in METHODS:
        spellings.add(f"{method.upper()} {path}")
    if "*" not in pattern:
        return spellings & positions.keys()
    # Only `*` is special, since paths and ids may hold `[` and `?`.
    regex = re.compile("|".join(translate(re.sub(r"[\[?]", r"[\g<0>]", each)) for each in spellings))
    return set(filter(regex.match, positions))
