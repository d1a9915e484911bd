"""Any value as the text that a model reads. It is the same in every framework."""

from __future__ import annotations

import json
import reprlib
from collections.abc import MappingView
from enum import Enum
from typing import Any

from pydantic_core import from_json, to_json

from portact.types.media import Media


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
    is_document = hasattr(value, "to_dict") and not hasattr(value, "columns")  # Such as a chart.
    text = render(value.to_dict() if is_document else value)
    try:
        return from_json(text)
    except ValueError:
        return text


def _render_without_pydantic(value: Any) -> str:
    """The text for what Pydantic cannot write: a lone surrogate inside, a cycle, a failing method."""
    try:
        return render(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain))
    except Exception:
        return render(_LAST_RESORT.repr(value))


def _plain(value: Any) -> Any:
    """Convert a frame, an array or another object to JSON data. A frame's own `str` leaves rows out."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values, outside a frame.
        return None
    if isinstance(value, MappingView):
        return list(value)  # type: ignore[call-overload]
    if hasattr(value, "to_dicts"):
        return value.to_dicts()
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        if hasattr(value, "notna"):  # pandas has three kinds of missing value, and none is JSON.
            value = value.astype(object).where(value.notna(), None)
        if not hasattr(value, "columns"):
            return value.to_dict()
        return (value.reset_index() if any(value.index.names) else value).to_dict("records")
    listed = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return listed() if listed else str(value)


_LAST_RESORT = reprlib.Repr()
_LAST_RESORT.maxstring = _LAST_RESORT.maxother = _LAST_RESORT.maxlist = _LAST_RESORT.maxdict = 10_000
