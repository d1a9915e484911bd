"""Which parts of a call's arguments decide whether it is the same call as another.

Validation has already undone most differences of spelling, and filled in the defaults. What remains is to
leave out values that it made up, such as a fresh id or the time, since the model did not ask for those.
A raw JSON Schema converts nothing, so there the schema's own defaults and formats are applied.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from inspect import Parameter
from typing import Any
from uuid import UUID

from portact.calls.arguments.repair import Shape
from portact.stores.keys import canonical_text

Factories = Mapping[str, Callable[..., Any]]

_FORMATS: dict[str, Callable[[str], Any]] = {
    "date-time": datetime.fromisoformat,
    "uuid": UUID,
    "decimal": Decimal,
}


def default_factories(parameters: Iterable[Parameter]) -> Factories:
    """The `default_factory` of each parameter that has one, in its default or in its annotation."""
    factories = {}
    for parameter in parameters:
        for holder in (*getattr(parameter.annotation, "__metadata__", ()), parameter.default):
            if callable(factory := getattr(holder, "default_factory", None)):
                factories[parameter.name] = factory
    return factories


def without_generated(
    fields: Mapping[str, Any], sent: Mapping[str, Any], factories: Factories, *, read_only: bool
) -> dict[str, Any]:
    """`fields`, less the values that a default factory made up, at any depth.

    Args:
        sent: What the model sent for these fields, by the same names.
    """
    kept = {}
    for name, value in fields.items():
        is_from_factory = name in factories and sent.get(name) is None
        if not (is_from_factory and _is_generated(value, factories[name], read_only)):
            kept[name] = _pruned(value, sent.get(name), read_only)
    return kept


def by_schema(value: Any, shape: Shape) -> Any:
    """JSON data without the values that equal their schema's default, and with formatted text parsed."""
    if type(value) is dict:
        parsed = {key: by_schema(item, shape.child(key)) for key, item in value.items()}
        return {key: item for key, item in parsed.items() if not _is_default(value[key], shape.child(key))}
    if type(value) is list:
        return [by_schema(item, shape.child(index)) for index, item in enumerate(value)]
    if type(value) is str:
        for name in _FORMATS.keys() & set(shape.declared("format")):
            with suppress(ArithmeticError, ValueError):
                return _FORMATS[name](value)
    return value


def _is_default(value: Any, shape: Shape) -> bool:
    defaults = shape.declared("default")
    return bool(defaults) and all(canonical_text(each) == canonical_text(value) for each in defaults)


def _is_generated(value: Any, factory: Callable[..., Any], read_only: bool) -> bool:
    """Whether a value from a default factory is left out when calls are compared.

    A factory may also read who the caller is, so each kind of action errs on its own safe side.

    A side effect must not be repeated, so the value is left out. A read must not be shared between callers,
    so its value is left out only if the factory proves to give a new one each time.
    """
    if isinstance(value, list | dict | set | tuple) and not value:
        return False
    if not read_only:
        return True
    try:
        return canonical_text(factory()) != canonical_text(value)
    except TypeError:  # It computes the default from the other fields.
        return False


def _pruned(value: Any, sent: Any, read_only: bool) -> Any:
    """`value` without generated parts. If it has none, it is the same object."""
    if isinstance(value, list | tuple) and isinstance(sent, list) and len(value) == len(sent):
        items = [_pruned(item, given, read_only) for item, given in zip(value, sent, strict=True)]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(sent, dict):
        return value
    if type(value) is dict:
        fields, factories = value, dict[str, Any]()
    elif declared := getattr(type(value), "model_fields", None):
        fields = dict(value)
        unset = declared.keys() - value.model_fields_set
        factories = {name: declared[name].default_factory for name in unset if declared[name].default_factory}
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        # A key that is no field's name is an alias, and may be that of any field.
        factories = _dataclass_factories(value) if sent.keys() <= fields.keys() else {}
    else:
        return value
    kept = without_generated(fields, sent, factories, read_only=read_only)
    is_unchanged = len(kept) == len(fields) and all(kept[name] is fields[name] for name in kept)
    return value if is_unchanged else [type(value).__qualname__, kept]


def _dataclass_factories(value: Any) -> dict[str, Any]:
    factories = {}
    for field in dataclasses.fields(value):
        for holder in (field, field.default):  # A Pydantic dataclass has a `Field` for its default.
            if callable(factory := getattr(holder, "default_factory", None)):
                factories[field.name] = factory
    return factories
