"""Parameters given by a raw JSON Schema, and checked by jsonschema."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match

from portact.calls.arguments.faults import MAX_FAULTS, MISSING, MISTYPED, UNKNOWN, Fault, Path
from portact.calls.arguments.identity import by_schema
from portact.calls.arguments.parameters import Parameters
from portact.calls.arguments.validator import Validator, may_backtrack, unknown_keys
from portact.calls.containers import own_copy
from portact.errors import DefinitionError
from portact.schema.normalize import normalize
from portact.schema.walk import Schema, descendants

_META = Draft202012Validator(Draft202012Validator.META_SCHEMA)


class DeclaredParameters(Parameters):
    """The parameters of an action that was made from a JSON Schema.

    Args:
        contexts: The function's parameters that take the `ActionContext`.
        is_checked: The schema is known to be valid. Checking that takes most of the time here.
    """

    def __init__(
        self, published: Mapping[str, Any], contexts: Iterable[str] = (), *, is_checked: bool = False
    ) -> None:
        _refuse_common_mistakes(published)
        schema = normalize(published)
        if not is_checked:
            _check_schema(schema)
        super().__init__(schema)
        self.may_be_slow = _check_patterns(schema)
        self.contexts = list(contexts)
        if clash := set(self.contexts) & set(self.names):
            raise DefinitionError(f"{', '.join(clash)} is the ActionContext. Take it out of the schema.")
        self._validator = Validator(schema)

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self._validator.errors(arguments, most=1):
            return {name: own_copy(value) for name, value in arguments.items()}
        repaired: dict[str, Any] = self._shape.repair(arguments)
        if errors := self._validator.errors(repaired, most=MAX_FAULTS + 1):
            raise self.invalid(_faults(errors, ()))
        return repaired

    def comparable(self, arguments: dict[str, Any], sent: Mapping[str, Any], *, read_only: bool) -> Any:
        """The arguments without the schema's defaults, and with formatted text parsed."""
        return by_schema(arguments, self._shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.contexts), {"takes_decimals": self.takes_decimals}


def _refuse_common_mistakes(given: Any) -> None:
    """Refuse a whole tool definition, or bare properties, in place of a schema.

    Unknown keywords are legal, so either would pass for a schema with no parameters, and check nothing.
    """
    if not isinstance(given, Mapping) or not given or "properties" in given:
        return
    tool = given["function"] if given.get("type") == "function" and "function" in given else given
    if isinstance(tool, Mapping) and isinstance(tool.get("name"), str):
        for key in ("parameters", "input_schema", "inputSchema"):
            if isinstance(tool.get(key), Mapping) and given.get("type") != "object":
                raise DefinitionError(f"the schema is a whole tool definition. Pass only its {key!r}.")
    if all(
        name not in _META.VALIDATORS and isinstance(node, Mapping) and isinstance(node.get("type"), str)
        for name, node in given.items()
    ):
        raise DefinitionError('the schema is only properties. Write {"type": "object", "properties": ...}.')


def _check_schema(schema: Schema) -> None:
    if error := best_match(_META.iter_errors(schema)):
        place = "/".join(map(str, error.absolute_path))
        raise DefinitionError(f"the schema is invalid at {place}: {error.message[:200]}. Correct it there.")


def _check_patterns(schema: Schema) -> bool:
    """Refuse an invalid pattern, and return whether any pattern may be slow to search for."""
    patterns = []
    for node in descendants(schema):
        patterns += node.get("patternProperties", ())
        if "pattern" in node:
            patterns.append(node["pattern"])
    try:
        slow = [pattern for pattern in patterns if may_backtrack(pattern)]
    except re.error as fault:
        raise DefinitionError(f"the pattern {fault.pattern!r} is invalid ({fault}). Correct it.") from None
    return bool(slow)


def _faults(errors: Iterable[ValidationError], above: Path) -> Iterator[Fault]:
    """jsonschema's errors as faults. `above` is the path of the value that they were found in."""
    for error in errors:
        path, keyword = (*above, *error.relative_path), error.validator
        value: Any = error.instance
        rule: Any = error.validator_value
        if keyword == "required":
            yield from (Fault((*path, name), MISSING) for name in rule if name not in value)
        elif keyword == "additionalProperties":
            yield from (Fault((*path, key), UNKNOWN) for key in unknown_keys(value, error.schema))
        elif keyword in ("type", "enum", "const"):
            yield Fault(path, MISTYPED, value)
        elif keyword in ("anyOf", "oneOf"):
            yield from _union_faults(error, path)
        elif keyword == "not":
            yield Fault(
                path, "is not allowed" if rule in ({}, True) else f"should not fit {rule}"[:200], value
            )
        elif isinstance(rule, str | int | float) and not str(keyword).startswith("unevaluated"):
            yield Fault(path, f"should satisfy {keyword} {rule}", value)
        else:
            yield Fault(path, error.message[-200:], value)


def _union_faults(error: ValidationError, path: Path) -> Iterator[Fault]:
    """The faults of the branch that the model most likely meant."""
    branches: dict[Any, list[ValidationError]] = {}
    for cause in error.context or ():
        branches.setdefault(next(iter(cause.relative_schema_path), None), []).append(cause)
    rule: Any = error.validator_value
    needs = [branch.get("required") if isinstance(branch, dict) else None for branch in rule]
    if all(needs) and all(c.validator == "required" and not c.relative_path for c in error.context or ()):
        options = "; ".join(" and ".join(names or ()) for names in needs)
        amount = "exactly" if error.validator == "oneOf" else "at least"
        yield Fault(path, f"give {amount} one of: {options}", error.instance)
    elif not branches:
        yield Fault(path, "fits several alternatives, but should fit exactly one", error.instance)
    else:
        yield from _faults(min(branches.values(), key=_distance), path)


def _distance(errors: list[ValidationError]) -> tuple[bool, int, int]:
    """How far a value is from a branch of a union, by its errors there. Less is nearer."""
    wrong_type = any(error.validator == "type" and not error.relative_path for error in errors)
    return wrong_type, sum(error.validator in ("const", "enum") for error in errors), len(errors)
