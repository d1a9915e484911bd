"""What tools return and raise, as JSON and back. Reading unpickles nothing."""

from __future__ import annotations

import dataclasses
import math
import sys
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from importlib import import_module
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, TypeAdapter

from portact.calls.output import ActionOutput
from portact.errors import ReplayError
from portact.stores.codec import LONGEST_INTEGER, Codec
from portact.stores.references import InlineRef
from portact.testing.recording import libraries
from portact.text.rendering import as_json_data, render
from portact.types.media import Media

CLASS = "$class"
_INTEGER = "builtins:int"
_SCALARS = (Enum, date, time, timedelta, Decimal, UUID, PurePath)
_COLLECTIONS = (tuple, set, frozenset, list)
_MAX_DEPTH = 60


class Opaque:
    """Stands for an object that cannot be rebuilt, such as an image. `data` is its JSON form."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.data = saved.get("data")
        self._saved = saved

    def __str__(self) -> str:
        return str(self._saved["text"])

    def __repr__(self) -> str:
        return str(self._saved["repr"])

    def __eq__(self, other: object) -> bool:
        return bool(encode(other) == self._saved)

    def __hash__(self) -> int:
        return hash(repr(self))


class _RecordingCodec(Codec):
    """The value codec, extended to the classes that tools return: `{"$class": "module:name", ...}`."""

    tag = CLASS
    plain_types = Codec.plain_types - {float, int}  # NaN is no JSON, and Python writes no very long integer.

    def __init__(self) -> None:
        self._path: list[int] = []

    def to_data(self, value: Any) -> Any:
        if type(value) in self.plain_types or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is int:
            return value if value.bit_length() <= LONGEST_INTEGER else {CLASS: _INTEGER, "value": hex(value)}
        if type(value) is Opaque:
            return value._saved
        if id(value) in self._path or len(self._path) > _MAX_DEPTH:
            return "..."
        self._path.append(id(value))
        try:
            return super().to_data(value)
        finally:
            self._path.pop()

    def write_tagged(self, value: Any) -> Any:
        # Which subclass an output has depends on how it came about, and so may differ in a replay.
        kind = ActionOutput if isinstance(value, ActionOutput) else type(value)
        name = f"{kind.__module__}:{kind.__qualname__}"
        can_rebuild = _find(name) is kind or isinstance(value, BaseException)
        try:
            parts = _parts(value) if can_rebuild else None
            if parts is None:
                return {CLASS: name, "text": str(value), "repr": repr(value), "data": as_json(value)}
        except Exception:  # The object's own code has failed, which must not fail the call that gave it.
            return {CLASS: name, "text": render(value), "repr": render(value), "data": None}
        return {CLASS: name, **{key: self.to_data(part) for key, part in parts.items()}}

    def read_tagged(self, data: dict[str, Any]) -> Any:
        if "data" in data:
            return Opaque(data)
        if data[CLASS] == _INTEGER:
            return int(data["value"], 16)
        parts = {key: self.from_data(item) for key, item in data.items()}
        kind = _find(data[CLASS])
        if "args" in parts:
            return _exception(kind, parts)
        if kind is None:
            raise ReplayError(f"The recording holds a {data[CLASS]}. Import its module before the replay.")
        return _rebuilt(kind, parts)


def encode(value: Any) -> Any:
    """Any value as JSON data."""
    return _RecordingCodec().to_data(value)


def decode(saved: Any) -> Any:
    """The value that `encode` was given, or an `Opaque` if it cannot be rebuilt."""
    return _RecordingCodec().from_data(saved)


def as_json(value: Any) -> Any:
    """Any value as plain data that is the same in every process, and for an object and its `Opaque`."""
    with suppress(RecursionError):
        value = _ordered(value)
    return as_json_data(value)


def _ordered(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool, float):
        return value
    if type(value) is dict:
        return {key: _ordered(item) for key, item in value.items()}
    if type(value) in _COLLECTIONS:
        return list(map(_ordered, _in_order(value)))
    if isinstance(value, InlineRef):
        return _ordered(value.value)
    return value.data if isinstance(value, Opaque) else as_json_data(value)


def _in_order(items: Any) -> list[Any]:
    return sorted(items, key=repr) if isinstance(items, set | frozenset) else list(items)


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseException):
        return {"text": str(value), "repr": repr(value), "args": list(value.args), "fields": vars(value)}
    if form := libraries.form_of(type(value)):
        return form.saved(value)
    if isinstance(value, _SCALARS):
        return {"value": TypeAdapter(type(value)).dump_python(value, mode="json")}
    if type(value) is Media:
        return {"value": value.data_url, "name": value.name}
    if type(value) in (bytes, float):
        return {"value": b64encode(value).decode() if isinstance(value, bytes) else str(value)}
    if isinstance(value, str):
        return {"value": str.__str__(value), "fields": getattr(value, "__dict__", {})}
    if isinstance(value, BaseModel):
        return {"fields": dict(value)}
    if dataclasses.is_dataclass(value):
        return {"fields": {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}}
    if isinstance(value, dict):
        return {"items": [list(pair) for pair in value.items()]}
    return {"items": _in_order(value)} if isinstance(value, _COLLECTIONS) else None


def _rebuilt(kind: Any, parts: dict[str, Any]) -> Any:
    if form := libraries.form_of(kind):
        return form.rebuilt(kind, parts["parts"])
    if issubclass(kind, _SCALARS):
        return TypeAdapter(kind).validate_python(parts["value"])
    if kind is Media:
        return Media.from_data_url(parts["value"], parts["name"])
    if kind in (bytes, float):
        return b64decode(parts["value"]) if kind is bytes else float(parts["value"])
    if issubclass(kind, str):
        return _filled(str.__new__(kind, parts["value"]), parts["fields"])
    if issubclass(kind, BaseModel):
        return kind.model_construct(**parts["fields"])
    if dataclasses.is_dataclass(kind):
        # A field may have been added since the recording. A plain default is a class attribute already.
        added = {
            field.name: field.default_factory()
            for field in dataclasses.fields(kind)
            if field.name not in parts["fields"] and field.default_factory is not dataclasses.MISSING
        }
        return _filled(object.__new__(kind), parts["fields"] | added)  # type: ignore[arg-type]
    base: Any = next((base for base in (dict, *_COLLECTIONS) if issubclass(kind, base)), None)
    if base is None:
        raise ReplayError(f"The recording holds a {parts[CLASS]}, which is not data. Record it again.")
    made = base.__new__(kind, parts["items"])
    if base is dict:
        for key, item in parts["items"]:
            made[key] = item
    elif base in (set, list):
        base.__init__(made, parts["items"])
    return made


def _exception(kind: Any, parts: dict[str, Any]) -> BaseException:
    """Rebuild an exception: of its own class if that prints as recorded, or else of one with its name."""
    module, _, name = parts[CLASS].partition(":")
    printing = {"__module__": module, "__str__": lambda _: parts["text"], "__repr__": lambda _: parts["repr"]}
    for base, is_own in ((kind, True), (kind, False)) if kind and issubclass(kind, Exception) else ():
        with suppress(Exception):
            cls: Any = base if is_own else type(base.__name__, (base,), printing)
            error: BaseException = _filled(cls.__new__(cls), {**parts["fields"], "args": parts["args"]})
            if (str(error), repr(error)) == (parts["text"], parts["repr"]):
                return error
    return type(name.rpartition(".")[2], (Exception,), printing)(*parts["args"])  # type: ignore[no-any-return]


def _filled(thing: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        object.__setattr__(thing, name, value)
    return thing


def _find(name: str) -> type | None:
    module, _, path = name.partition(":")
    if (package := module.partition(".")[0]) in libraries.PACKAGES and package not in sys.modules:
        with suppress(ImportError):
            import_module(package)
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None
