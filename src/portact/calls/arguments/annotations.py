"""Annotations that Pydantic would refuse, or check too late, restated as ones with the same meaning."""

from __future__ import annotations

import sys
import typing
from collections.abc import Generator, Iterable
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, BeforeValidator
from typing_extensions import TypedDict

# mypy reads a call of `TypedDict` as a class statement, which needs literal fields.
typed_dict: Any = TypedDict


def restated(annotation: Any, twins: dict[type, Any]) -> Any:
    """`twins` holds the classes replaced so far. The fields of models and dataclasses are left alone."""
    if sys.version_info < (3, 12) and typing.is_typeddict(annotation):
        return twins.get(annotation) or _twin(annotation, twins)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _by_value(annotation)
    inner = tuple(restated(argument, twins) for argument in arguments)
    if (origin or annotation) in (Iterable, Generator):
        # Pydantic would check each item only as the function takes it, perhaps after a side effect.
        checked = list[inner[0] if inner else Any]  # type: ignore[valid-type, misc]
        lazily = AfterValidator(lambda items: (item for item in items))
        return checked if (origin or annotation) is Iterable else Annotated[checked, lazily]
    if all(new is old for new, old in zip(inner, arguments, strict=True)):
        return annotation
    generic: Any = typing.Union if origin is UnionType else origin
    return generic[inner if len(inner) > 1 else inner[0]]


def _twin(original: Any, twins: dict[type, Any]) -> Any:
    """Before Python 3.12, Pydantic takes only the `TypedDict` of `typing_extensions`."""
    twin = twins[original] = typed_dict(original.__name__, {})
    for name in ("__doc__", "__module__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
        if hasattr(original, name):
            setattr(twin, name, getattr(original, name))
    hints = get_type_hints(original, include_extras=True)
    twin.__annotations__ = {name: restated(hint, twins) for name, hint in hints.items()}
    return twin


def _by_value(literal: Any) -> Any:
    """The schema of `Literal[Colour.RED]` shows the member's value, but Pydantic wants the member."""
    members = [choice for choice in get_args(literal) if isinstance(choice, Enum)]
    if not members:
        return literal
    return Annotated[
        literal, BeforeValidator(lambda sent: next((m for m in members if m.value == sent), sent))
    ]
