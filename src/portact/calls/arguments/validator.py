"""jsonschema's validator, less the inputs on which it is wrong or takes exponential time."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema

from portact.calls.arguments.faults import MAX_FAULTS
from portact.schema.walk import Document, Schema, rewrite
from portact.stores.keys import canonical_text

Errors = Iterator[ValidationError]
_Verdicts = dict[tuple[str, int], list[ValidationError]]

_checking: ContextVar[tuple[Document, _Verdicts]] = ContextVar("portact_checking")


class Validator:
    def __init__(self, schema: Schema) -> None:
        schema = rewrite(schema, _with_false_spelled_out)
        self._document = Document(schema)
        self._validator = _Extended(schema)

    def errors(self, value: Any, most: int) -> list[ValidationError]:
        token = _checking.set((self._document, {}))
        try:
            return list(islice(self._validator.iter_errors(value), most))
        finally:
            _checking.reset(token)


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], object]:
    """Pydantic's engine knows `\\p{L}` and runs in linear time on a model's text, but lacks lookaround."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return re.compile(pattern).search


def unknown_keys(value: dict[str, Any], schema: Any) -> list[str]:
    known, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return [key for key in value if key not in known and not any(matcher(p)(str(key)) for p in patterns)]


def _with_false_spelled_out(schema: Schema) -> Schema:
    """jsonschema does not say which property a `false` schema refused."""
    if "properties" not in schema:
        return schema
    never: Schema = {"not": {}}
    return {**schema, "properties": {k: never if v is False else v for k, v in schema["properties"].items()}}


def _reference(validator: Any, reference: str, value: Any, schema: Schema) -> Errors:
    """Judges a value once for each definition, however many branches of unions lead there."""
    document, verdicts = _checking.get()
    key = reference, id(value)
    if key not in verdicts:
        verdicts[key] = list(islice(validator.descend(value, document.target(reference)), MAX_FAULTS + 1))
    yield from map(ValidationError.create_from, verdicts[key])


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Errors:
    if isinstance(value, str) and not matcher(pattern)(value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, node in patterns.items():
            if matcher(pattern)(str(key)):
                yield from validator.descend(value[key], node, path=key, schema_path=pattern)


def _additional_properties(validator: Any, node: Any, value: Any, schema: Schema) -> Errors:
    keys = unknown_keys(value, schema) if isinstance(value, dict) else []
    if node is False and keys:
        yield ValidationError("has unknown keys")
    elif isinstance(node, dict):
        for key in keys:
            yield from validator.descend(value[key], node, path=key)


def _unique_items(validator: Any, unique: bool, value: Any, schema: Schema) -> Errors:
    """jsonschema compares every pair of objects."""
    if unique and isinstance(value, list) and len(set(map(canonical_text, value))) < len(value):
        yield ValidationError("has repeated items")


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Errors:
    """In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield from Draft202012Validator.VALIDATORS["multipleOf"](validator, step, value, schema)


def _is_number(checker: Any, value: Any) -> bool:
    """Frameworks parse `NaN`, which is no JSON and passes every bound."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, Real) and not isinstance(value, bool)


_Extended = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "$ref": _reference,
        "additionalProperties": _additional_properties,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "uniqueItems": _unique_items,
    },
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("number", _is_number),
)
