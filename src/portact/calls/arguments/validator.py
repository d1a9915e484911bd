"""The validator for raw JSON Schemas: jsonschema's, with its wrong or slow keywords replaced."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema

from portact.calls.arguments.faults import MAX_FAULTS
from portact.concurrency.patterns import BoundedPattern, shared_time_limit
from portact.schema.walk import Document, Schema, rewrite
from portact.stores.keys import canonical_text

Errors = Iterator[ValidationError]
_ErrorsByReference = dict[tuple[str, int], list[ValidationError]]

_checking: ContextVar[tuple[Document, _ErrorsByReference]] = ContextVar("portact_checking")


class Validator:
    """Checks values against one normalized JSON Schema."""

    def __init__(self, schema: Schema) -> None:
        schema = rewrite(schema, _with_false_spelled_out)
        self._document = Document(schema)
        self._validator = _Extended(schema)

    def errors(self, value: Any, most: int) -> list[ValidationError]:
        """The first `most` errors in `value`. Raises `PatternTimeout` if its patterns take too long."""
        token = _checking.set((self._document, {}))
        try:
            with shared_time_limit():
                return list(islice(self._validator.iter_errors(value), most))
        finally:
            _checking.reset(token)


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> SchemaValidator | BoundedPattern:
    """Pydantic's engine knows `\\p{L}` and runs in linear time, but lacks lookaround and backreferences."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return BoundedPattern(pattern)


def may_backtrack(pattern: str) -> bool:
    """Whether a search for `pattern` may be slow. Raises `re.error` if the pattern is invalid."""
    return isinstance(_compile(pattern), BoundedPattern)


def _matches(pattern: str, text: str) -> bool:
    compiled = _compile(pattern)
    if isinstance(compiled, BoundedPattern):
        return compiled.search(text) is not None
    return compiled.isinstance_python(text)


def unknown_keys(value: dict[str, Any], schema: Any) -> list[str]:
    """The keys of `value` that neither `properties` nor `patternProperties` covers."""
    known, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return [key for key in value if key not in known and not any(_matches(p, str(key)) for p in patterns)]


def _with_false_spelled_out(schema: Schema) -> Schema:
    """Write a property's `false` schema as `not`, since jsonschema would not name the refused property."""
    if "properties" not in schema:
        return schema
    never: Schema = {"not": {}}
    return {**schema, "properties": {k: never if v is False else v for k, v in schema["properties"].items()}}


def _reference(validator: Any, reference: str, value: Any, schema: Schema) -> Errors:
    """Check a value once for each definition, however many branches of unions lead there."""
    document, known = _checking.get()
    key = reference, id(value)
    if key not in known:
        known[key] = list(islice(validator.descend(value, document.target(reference)), MAX_FAULTS + 1))
    yield from map(ValidationError.create_from, known[key])


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, node in patterns.items():
            if _matches(pattern, str(key)):
                yield from validator.descend(value[key], node, path=key, schema_path=pattern)


def _additional_properties(validator: Any, node: Any, value: Any, schema: Schema) -> Errors:
    keys = unknown_keys(value, schema) if isinstance(value, dict) else []
    if node is False and keys:
        yield ValidationError("has unknown keys")
    elif isinstance(node, dict):
        for key in keys:
            yield from validator.descend(value[key], node, path=key)


def _unevaluated_properties(validator: Any, node: Any, value: Any, schema: Schema) -> Errors:
    """Check the keys that no other keyword covers. jsonschema would search for patterns with `re`."""
    if not isinstance(value, dict):
        return
    siblings = {keyword: rule for keyword, rule in schema.items() if keyword != "unevaluatedProperties"}
    evaluated = _evaluated_keys(validator, value, siblings)
    rest = {key: item for key, item in value.items() if key not in evaluated}
    yield from Draft202012Validator.VALIDATORS["unevaluatedProperties"](validator, node, rest, {})


def _evaluated_keys(validator: Any, value: dict[str, Any], schema: Any) -> set[str]:
    """The keys of `value` that `schema` covers, itself or through the subschemas that apply."""
    if not isinstance(schema, dict):
        return set()

    def fits(item: Any, node: Any) -> bool:
        return next(validator.descend(item, node), None) is None

    keys = value.keys() - set(unknown_keys(value, schema))
    for keyword in schema.keys() & {"additionalProperties", "unevaluatedProperties"}:
        keys |= {key for key, item in value.items() if fits(item, schema[keyword])}
    applied = [node for key, node in schema.get("dependentSchemas", {}).items() if key in value]
    for keyword in ("allOf", "anyOf", "oneOf"):
        applied += [node for node in schema.get(keyword, ()) if fits(value, node)]
    if "$ref" in schema:
        document, _ = _checking.get()
        applied.append(document.target(schema["$ref"]))
    if "if" in schema:
        applied += [schema["if"], schema.get("then")] if fits(value, schema["if"]) else [schema.get("else")]
    return keys.union(*(_evaluated_keys(validator, value, node) for node in applied))


def _unique_items(validator: Any, unique: bool, value: Any, schema: Schema) -> Errors:
    """Find repeats in linear time. jsonschema compares every pair of objects."""
    if unique and isinstance(value, list) and len(set(map(canonical_text, value))) < len(value):
        yield ValidationError("has repeated items")


def _multiple_of(validator: Any, step: float, value: Any, schema: Schema) -> Errors:
    """Divide in decimal, since in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield from Draft202012Validator.VALIDATORS["multipleOf"](validator, step, value, schema)


def _is_number(checker: Any, value: Any) -> bool:
    """Refuse `NaN` and infinity. Frameworks parse them, though they are not JSON, and `NaN` passes bounds."""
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
        "unevaluatedProperties": _unevaluated_properties,
        "uniqueItems": _unique_items,
    },
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("number", _is_number),
)
