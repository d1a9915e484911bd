"""Rewriting the annotations that Pydantic would refuse, or check too late, as equivalent ones."""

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


def normalize_annotation(annotation: Any, copies: dict[type, Any]) -> Any:
    """An equivalent of `annotation` that Pydantic validates in full before the call.

    `copies` maps each `TypedDict` replaced so far to its copy. Fields of models and dataclasses are left
    alone.
    """
    if sys.version_info < (3, 12) and typing.is_typeddict(annotation):
        return copies.get(annotation) or _copy_typed_dict(annotation, copies)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _by_value(annotation)
    inner = tuple(normalize_annotation(argument, copies) for argument in arguments)
    if (origin or annotation) in (Iterable, Generator):
        # Pydantic would check each item only as the function takes it, perhaps after a side effect.
        checked = list[inner[0] if inner else Any]  # type: ignore[valid-type, misc]
        lazily = AfterValidator(lambda items: (item for item in items))
        return checked if (origin or annotation) is Iterable else Annotated[checked, lazily]
    if all(new is old for new, old in zip(inner, arguments, strict=True)):
        return annotation
    generic: Any = typing.Union if origin is UnionType else origin
    return generic[inner if len(inner) > 1 else inner[0]]


def _copy_typed_dict(original: Any, copies: dict[type, Any]) -> Any:
    """Copy a `TypedDict`. Before Python 3.12, Pydantic takes only the `TypedDict` of `typing_extensions`."""
    copy = copies[original] = typed_dict(original.__name__, {})
    for name in ("__doc__", "__module__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
        if hasattr(original, name):
            setattr(copy, name, getattr(original, name))
    hints = get_type_hints(original, include_extras=True)
    copy.__annotations__ = {name: normalize_annotation(hint, copies) for name, hint in hints.items()}
    return copy


def _by_value(literal: Any) -> Any:
    """Let `Literal[Colour.RED]` accept the member's value, which is what its schema shows."""
    members = [choice for choice in get_args(literal) if isinstance(choice, Enum)]
    if not members:
        return literal
    return Annotated[
        literal, BeforeValidator(lambda sent: next((m for m in members if m.value == sent), sent))
    ]
