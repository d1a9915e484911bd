"""Keeping every digit of a number that is sent for a `Decimal`. A float holds only 15 for certain.

The schema of a `Decimal` takes a number or text. So a longer number is passed on as its text.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Any

from portact.calls.arguments.faults import Fault, Path
from portact.calls.arguments.repair import Shape
from portact.schema.payload import decode
from portact.schema.walk import Schema, descendants

_MAY_BE_ROUNDED = "may have lost digits on its way. Send it as a string, in quotes"


class _Number(float):
    """A parsed number that keeps the text which it was written as."""

    def __init__(self, text: str) -> None:
        self.text = text


def has_decimals(schema: Schema) -> bool:
    """Whether `schema` has a place that looks as Pydantic describes a `Decimal`."""
    return any(map(_is_decimal, descendants(schema)))


def validates_decimal(node: Any) -> bool:
    """Whether a Pydantic core schema has a `Decimal`. In JSON Schema, `float | str` looks the same."""
    if type(node) is dict:
        return node.get("type") == "decimal" or any(map(validates_decimal, node.values()))
    return type(node) in (list, tuple) and any(map(validates_decimal, node))


def written_in(text: Any) -> Any:
    """The value of JSON text, in which each number remembers its digits. What is no text stays."""
    written: Any = text
    with suppress(ValueError):
        for _ in range(2):  # Some servers encode the JSON text a second time.
            if isinstance(written, str):
                written = decode(written, parse_float=_Number)
    return written


def rounded_decimals(value: Any, shape: Shape, path: Path = ()) -> list[Fault]:
    """A fault for each decimal that is a float of so many digits that parsing may have rounded it."""
    if type(value) is float and _takes_decimal(shape):
        digits = "".join(map(str, Decimal(repr(value)).as_tuple().digits)).strip("0")
        return [Fault(path, _MAY_BE_ROUNDED, value)] if len(digits) > sys.float_info.dig else []
    return [
        fault
        for key in _keys(value)
        for fault in rounded_decimals(value[key], shape.child(key), (*path, key))
    ]


def restored(value: Any, written: Any, shape: Shape) -> Any:
    """`value`, with the digits from `written` wherever parsing has rounded a decimal."""
    if type(written) is _Number:
        is_rounded = type(value) is float and value == written and _differs(value, written.text)
        return written.text if is_rounded and _takes_decimal(shape) else value
    if type(value) is str and "string" not in shape.types and shape.types & {"object", "array"}:
        with suppress(ValueError):  # JSON text for an object, which repair would parse with floats.
            return restored(decode(value), written_in(value), shape)
    if not (keys := _keys(value)):
        return value
    known = _keys(written)
    parts = {
        key: restored(value[key], written[key] if key in known else None, shape.child(key)) for key in keys
    }
    return parts if type(value) is dict else list(parts.values())


def _differs(number: float, text: str) -> bool:
    try:
        return Decimal(repr(number)) != Decimal(text)
    except ArithmeticError:  # Its exponent is past any limit, which validation reports.
        return True


def _keys(value: Any) -> Any:
    if type(value) is dict:
        return value.keys()
    return range(len(value)) if type(value) is list else ()


def _takes_decimal(shape: Shape) -> bool:
    return any(_is_decimal({"anyOf": branches}) for branches in shape.declared("anyOf"))


def _is_decimal(node: Schema) -> bool:
    types = [branch.get("type") for branch in node.get("anyOf", ()) if isinstance(branch, dict)]
    return ("number", "string") in pairwise(types)
