"""Step references, `{"$step": id, "path": ...}`, by which one step takes the result of another."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from portact.calls.output import ActionOutput
from portact.errors import ActionError
from portact.schema.payload import decode
from portact.text.rendering import as_data

STEP = "$step"
StepRef = dict[str, Any]

_INDEX = re.compile(r"-?[0-9]{1,18}")


def refs_in(value: Any) -> Iterator[StepRef]:
    """Every step reference in `value`. It does not recurse, as the plan's depth may be unchecked."""
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, dict) and STEP in item:
            yield item
        elif isinstance(item, dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            pending += reversed(item.values() if isinstance(item, dict) else item)


def is_valid_ref(ref: StepRef) -> bool:
    """Whether a reference has only `$step` and `path`, with values of the right types."""
    return (
        ref.keys() <= {STEP, "path"}
        and isinstance(ref[STEP], str | int)
        and isinstance(ref.get("path"), str | int | None)
    )


def referenced_id(ref: StepRef) -> str:
    """The id of the step that a reference names."""
    return str(ref[STEP])


def replaced(value: Any, by: Callable[[StepRef], Any]) -> Any:
    """A copy of `value` in which each step reference is replaced by what `by` returns for it."""
    if isinstance(value, dict):
        return by(value) if STEP in value else {key: replaced(item, by) for key, item in value.items()}
    return [replaced(item, by) for item in value] if type(value) in (list, tuple) else value


def resolve_ref(ref: StepRef, outputs: Mapping[str, ActionOutput]) -> Any:
    """The result that `ref` names, or the part of it. Raises `ActionError` if there is no such part."""
    value, path = outputs[referenced_id(ref)].output_value, ref.get("path")
    for key in [] if path in (None, "") else str(path).split("."):
        value = _as_container(value, key)
        try:
            value = _part(value, key)
        except LookupError:
            raise ActionError(
                f"The result of step {referenced_id(ref)!r} has no {path!r}: "
                f"{key!r} is not in {_described(value)}."
            ) from None
    return value


def named_part(result: Any, parameter: str, types: Collection[str]) -> Any:
    """For a parameter that takes no object, the result's field of the same name. Otherwise the result.

    A planner does not know a result's keys, so it passes the whole of `{"customer_id": 7}` as `customer_id`.
    """
    if "object" in types or (isinstance(result, str) and "string" in types):
        return result
    if isinstance(result, str | Mapping) or parameter in _fields(result):
        with suppress(LookupError):
            return _part(_as_container(result, parameter), parameter)
    return result


def _as_container(value: Any, key: str) -> Any:
    """`value` as a container to look `key` up in. A frame or JSON text becomes JSON data."""
    if isinstance(value, str):
        with suppress(ValueError):
            return decode(value)
    return value if isinstance(value, Mapping | Sequence) or key in _fields(value) else as_data(value)


def _part(value: Any, key: str) -> Any:
    if key in _fields(value):
        return getattr(value, key)
    index = int(key) if _INDEX.fullmatch(key) else None
    if isinstance(value, Mapping) and (key in value or (index is not None and index in value)):
        return value[key if key in value else index]
    if isinstance(value, Sequence) and not isinstance(value, str | bytes) and index is not None:
        return value[index]
    raise KeyError(key)


def _fields(value: Any) -> list[str]:
    """The declared data fields of `value`. A model writes the path, so it may reach no other attribute."""
    if isinstance(value, BaseModel):
        return [name for name, field in type(value).model_fields.items() if not field.exclude]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    return list(getattr(value, "_fields", ())) if isinstance(value, tuple) else []


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"an object with the keys {', '.join(map(str, value))[:300] or '(none)'}"
    return f"a list of {len(value)}" if isinstance(value, list | tuple) else f"a {type(value).__name__}"
