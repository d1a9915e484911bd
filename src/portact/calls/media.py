"""Finding the files in what an action returns: `Media`, and the frameworks' own types for pictures."""

from __future__ import annotations

from typing import Any

from portact.frameworks import adapters_for
from portact.types.items import Items
from portact.types.media import Media

MAX_ITEMS = 100
"""A longer list or dict is taken for data, and is not searched for files."""


def media_in(value: Any) -> list[Media]:
    """The file that `value` is, or those among the items of a list or the values of a dict."""
    return split_media(value)[1]


def split_media(value: Any) -> tuple[Any, list[Media]]:
    """`value` with a short description in place of each file, and the files."""
    kind = type(value)
    if kind not in (dict, list, tuple, Items):
        file = _as_media(value)
        return (value, []) if file is None else (str(file), [file])
    if len(value) > MAX_ITEMS:
        return value, []
    items = list(value.values()) if kind is dict else value
    files = [_as_media(item) for item in items]
    if not any(files):
        return value, []
    described = [item if file is None else str(file) for item, file in zip(items, files, strict=True)]
    return dict(zip(value, described, strict=True)) if kind is dict else described, list(filter(None, files))


def _as_media(value: Any) -> Media | None:
    if type(value).__module__ == "builtins":
        return None
    if isinstance(value, Media):
        return value
    found = (adapter.media(value) for adapter in adapters_for(value))
    return next(filter(None, found), None)
