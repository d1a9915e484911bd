"""Parameters given by a raw JSON Schema, and checked by jsonschema."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema

from portact.core.arguments.faults import MISSING, MISTYPED, UNKNOWN, Fault
from portact.core.arguments.identity import canonical
from portact.core.arguments.parameters import Parameters
from portact.core.schema.normalize import normalize
from portact.core.schema.walk import Schema, descendants
from portact.errors import DefinitionError


class DeclaredParameters(Parameters):
    def __init__(self, published: Mapping[str, Any]) -> None:
        schema = normalize(published)
        _check(schema)
        super().__init__(schema)
        self._validator = _Validator(schema)

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self._validator.is_valid(arguments):
            return arguments
        repaired: dict[str, Any] = self._shape.repair(arguments)
        if not self._validator.is_valid(repaired):
            raise self._invalid(_faults(self._validator.iter_errors(repaired)))
        return repaired

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema,)


def _check(schema: Schema) -> None:
    if error := best_match(_META.iter_errors(schema)):
        place = "/".join(map(str, error.absolute_path))
        raise DefinitionError(f"the schema is invalid at {place}: {error.message[:200]}. Correct it there.")
    for node in descendants(schema):
        try:
            if "pattern" in node:
                _matcher(node["pattern"])
            for pattern in node.get("patternProperties", ()):
                re.compile(pattern)
        except re.error as fault:
            raise DefinitionError(
                f"the pattern {fault.pattern!r} is invalid ({fault}). Correct it."
            ) from None


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], object]:
    """Pydantic's engine knows `\\p{L}` and runs in linear time on a model's text. It lacks only lookaround."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return re.compile(pattern).search


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError("does not match")


def _unique_items(validator: Any, unique: bool, value: Any, schema: Schema) -> Iterator[ValidationError]:
    """jsonschema compares every pair of objects."""
    if unique and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
        yield ValidationError("has repeated items")


_META = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"pattern": _pattern, "uniqueItems": _unique_items}
)


def _faults(errors: Iterable[ValidationError]) -> Iterator[Fault]:
    for error in errors:
        path, keyword = tuple(error.absolute_path), error.validator
        value: Any = error.instance
        rule: Any = error.validator_value
        if keyword == "required":
            yield from (Fault((*path, name), MISSING) for name in rule if name not in value)
        elif keyword == "additionalProperties":
            yield from (Fault((*path, key), UNKNOWN) for key in _unknown_keys(value, error.schema))
        elif keyword in ("type", "enum", "const"):
            yield Fault(path, MISTYPED, value)
        elif keyword in ("anyOf", "oneOf"):
            yield from _union_faults(error)
        elif isinstance(rule, str | int | float):
            yield Fault(path, f"should satisfy {keyword} {rule}", value)
        else:
            yield Fault(path, error.message[-200:], value)


def _unknown_keys(value: dict[str, Any], schema: Any) -> Iterator[str]:
    for key in value:
        patterns = schema.get("patternProperties", ())
        if key not in schema.get("properties", ()) and not any(re.search(p, key) for p in patterns):
            yield key


def _union_faults(error: ValidationError) -> Iterator[Fault]:
    """The faults of the branch that the model most likely meant."""
    path = tuple(error.absolute_path)
    branches: dict[Any, list[ValidationError]] = {}
    for cause in error.context or ():
        branches.setdefault(cause.relative_schema_path[0], []).append(cause)
    rule: Any = error.validator_value
    needs = [branch.get("required") if isinstance(branch, dict) else None for branch in rule]
    if all(needs) and all(c.validator == "required" and not c.relative_path for c in error.context or ()):
        options = "; ".join(" and ".join(names or ()) for names in needs)
        amount = "exactly" if error.validator == "oneOf" else "at least"
        yield Fault(path, f"give {amount} one of: {options}", error.instance)
    elif not branches:
        yield Fault(path, "fits several alternatives, but should fit exactly one", error.instance)
    else:
        yield from _faults(min(branches.values(), key=_distance))


def _distance(errors: list[ValidationError]) -> tuple[bool, int, int]:
    wrong_type = any(error.validator == "type" and not error.relative_path for error in errors)
    return wrong_type, sum(error.validator in ("const", "enum") for error in errors), len(errors)
