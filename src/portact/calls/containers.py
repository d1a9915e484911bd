"""Walking the values that hold other values: dicts, lists, tuples, sets, dataclasses and Pydantic models."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from portact.schema.size_limits import MAX_DEPTH

SCALARS = (str, int, float, bool, type(None))


def own_copy(value: Any) -> Any:
    """A copy that can be changed at any depth. Other objects in it, such as a frame, are shared."""
    return value if type(value) in SCALARS else rebuilt(value, lambda leaf: leaf)


def rebuilt(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy of every container in `value`, with `replace` applied to all else that is no scalar."""
    copies: dict[int, Any] = {}

    def visit(item: Any, depth: int) -> Any:
        if type(item) in SCALARS:
            return item
        if not _is_container(type(item)):
            return replace(item)
        if id(item) not in copies and depth <= MAX_DEPTH:
            copies[id(item)] = item  # A container that holds itself keeps the original there.
            copies[id(item)] = _with_parts(item, [visit(part, depth + 1) for part in _parts(item)])
        return copies.get(id(item), item)

    return visit(value, 0)


def leaves(value: Any) -> Iterator[Any]:
    """Everything in `value` that is neither a container nor a scalar."""
    level, seen = [value], set()
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is not dict and kind is not list and not _is_container(kind):
                yield item
            elif id(item) not in seen:
                seen.add(id(item))
                below += item.values() if kind is dict else _parts(item)
        level = [item for item in below if type(item) not in SCALARS]
        if not level:
            return


def _is_container(kind: type) -> bool:
    return issubclass(kind, dict | list) or kind is tuple or kind is set or _is_record(kind)


def _is_record(kind: type) -> bool:
    return hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__pydantic_fields_set__")


def _parts(container: Any) -> Any:
    if isinstance(container, dict):
        return container.values()
    if isinstance(container, list | tuple | set):
        return container
    return _fields(container).values()


def _fields(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        names = [field.name for field in dataclasses.fields(record)]
        return {name: getattr(record, name) for name in names if hasattr(record, name)}
    return {**vars(record), **(record.__pydantic_extra__ or {})}


def _with_parts(container: Any, parts: list[Any]) -> Any:
    kind = type(container)
    if kind is dict:
        return dict(zip(container, parts, strict=True))
    if kind is list or kind is tuple:
        return kind(parts)
    twin = copy.copy(container)  # Of a set, this is all: what it holds cannot change.
    if isinstance(twin, dict):
        dict.update(twin, zip(container, parts, strict=True))
    elif isinstance(twin, list):
        list.__setitem__(twin, slice(None), parts)
    elif kind is not set:
        extra = getattr(twin, "__pydantic_extra__", None) or {}
        for name, part in zip(_fields(container), parts, strict=True):
            if name in extra:
                extra[name] = part
            else:
                object.__setattr__(twin, name, part)  # It may be frozen, or validate what is assigned.
    return twin
