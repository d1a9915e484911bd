"""Any value as the text that a model reads. It is the same in every framework."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Collection, Mapping, MappingView
from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic_core import from_json, to_json

from portact.types.media import Media

_MAX_ITEMS = 1_000_000


def render(value: Any) -> str:
    """Any value as text. Never raises: the call has succeeded, and a reported failure invites a repeat."""
    if isinstance(value, str) and not isinstance(value, Enum):
        # A lone surrogate, as found in file names, would crash the model client's encoder.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if type(value) is Media:
        return str(value)
    try:
        return to_json(value, bytes_mode="base64", inf_nan_mode="strings", fallback=_plain).decode()
    except Exception:
        return _render_without_pydantic(value)


def as_data(value: Any) -> Any:
    """Any value as text, bytes or JSON data, which every framework can save."""
    if type(value) is str:
        return render(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if hasattr(type(value), "getpixel"):  # An image.
        return value._repr_png_()
    with suppress(Exception):  # The object's own code may fail, and it then counts as any other object.
        if hasattr(value, "to_dict") and not hasattr(value, "columns"):  # A document, such as a chart.
            value = value.to_dict()
    text = render(value)
    try:
        return from_json(text)
    except ValueError:
        return text


def as_json_data(value: Any) -> Any:
    """`as_data`, with bytes as text too."""
    data = as_data(value)
    return render(data) if isinstance(data, bytes) else data


def _render_without_pydantic(value: Any) -> str:
    """The text for what Pydantic cannot write: a lone surrogate inside, a cycle, a failing method."""
    try:
        return render(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain))
    except Exception:
        with suppress(Exception):
            return render(_LAST_RESORT.repr(value))
    return f"<a {type(value).__name__} that cannot be shown>"


def _plain(value: Any) -> Any:
    """Convert a frame, an array or another object to JSON data. A frame's own `str` leaves rows out."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values, outside a frame.
        return None
    if hasattr(value, "to_dicts"):
        return value.to_dicts()
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        return _labelled(value)
    for method in ("tolist", "to_list", "to_pylist"):
        if listed := getattr(value, method, None):
            return listed()
    if isinstance(value, MappingView):
        return list(value)  # type: ignore[call-overload]
    has_own_text = any("__str__" in vars(cls) for cls in type(value).__mro__[:-1])
    if isinstance(value, Collection) and not has_own_text and len(value) <= _MAX_ITEMS:
        return dict(value) if isinstance(value, Mapping) else list(value)
    return str(value)


def _labelled(table: Any) -> Any:
    """A pandas series as a dict by label, or a frame as rows that start with their labels."""
    if not hasattr(table, "notna"):
        return table.to_dict("records") if hasattr(table, "columns") else table.to_dict()
    index = table.index
    if not hasattr(table, "columns"):
        if index.is_unique:
            return _without_missing(table).to_dict()
        table = table.to_frame("value" if table.name is None else table.name)
    is_numbered = not any(index.names) and index.dtype.kind == "i" and list(index) == list(range(len(index)))
    if not is_numbered:
        table = table.reset_index(allow_duplicates=True)
    names = _distinct(table.columns)
    return _without_missing(table.set_axis(names, axis="columns")).to_dict("records")


def _without_missing(table: Any) -> Any:
    """pandas has three kinds of missing value, and none is JSON."""
    return table.astype(object).where(table.notna(), None)


def _distinct(columns: Any) -> list[str]:
    """A key for each column. pandas allows two of one name, and a name with several levels."""
    names: dict[str, None] = {}
    for column in columns:
        levels = column if isinstance(column, tuple) else (column,)
        texts = [level if isinstance(level, str) else render(level).strip('"') for level in levels]
        first = name = ",".join(filter(None, texts))
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{first}.{repeats}"
        names[name] = None
    return list(names)


_LAST_RESORT = reprlib.Repr()
_LAST_RESORT.maxstring = _LAST_RESORT.maxother = _LAST_RESORT.maxlist = _LAST_RESORT.maxdict = 10_000
