"""The keywords of an OpenAPI schema that hold no other schema, as valid JSON Schema 2020-12.

A constraint that makes no sense is left out, since the API checks each request itself.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from portact.calls.arguments.validator import may_backtrack
from portact.log import logger
from portact.schema.walk import ALL_TYPES, Schema
from portact.text.rendering import as_json_data, render
from portact.tools.openapi.document import Fault, Json

_TYPE_SPELLINGS = {"file": "string", "int": "integer", "long": "integer", "bool": "boolean", "none": "null"}
_TYPE_SPELLINGS |= {"float": "number", "double": "number"}
_IMPLIED_TYPES = {"properties": "object", "additionalProperties": "object", "items": "array"}


def is_pattern(value: Any) -> bool:
    """Whether `value` is a regular expression that the validator can search for."""
    if not isinstance(value, str):
        return False
    try:
        may_backtrack(value)
    except (re.error, ValueError):
        return False
    return True


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_dependency_map(value: Any) -> bool:
    return isinstance(value, dict) and all(
        _is_text(name)
        and isinstance(needs, list)
        and all(map(_is_text, needs))
        and len(set(needs)) == len(needs)
        for name, needs in value.items()
    )


_CHECKS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("description", "format", "contentMediaType", "contentEncoding"), _is_text),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_count),
    **dict.fromkeys(("minProperties", "maxProperties", "minContains", "maxContains"), _is_count),
    **dict.fromkeys(("uniqueItems", "deprecated"), lambda value: isinstance(value, bool)),
    "multipleOf": lambda value: _is_number(value) and value > 0,
    "dependentRequired": _is_dependency_map,
    "pattern": is_pattern,
    "enum": lambda value: isinstance(value, list) and bool(value),
}


def plain_keywords(node: Json) -> Schema:
    """The type, the constraints and the annotations of `node`."""
    schema: Schema = {}
    if types := _types(node):
        schema["type"] = types[0] if len(types) == 1 else types
    for keyword, value in _with_numeric_bounds(node).items():
        if keyword in ("const", "default"):
            schema[keyword] = as_json_data(value)
        elif keyword in _CHECKS and _CHECKS[keyword](value):
            schema[keyword] = value
        elif keyword in _CHECKS:
            logger.info("The OpenAPI constraint %s: %.80r is invalid, and is left out.", keyword, value)
    if "enum" in schema:
        schema["enum"] = [_choice(value, types) for value in schema["enum"]]
    if examples := _short_examples(node):
        schema["examples"] = examples
    if node.get("type") == "file":
        schema["format"] = "binary"
    return schema


def is_file(schema: Schema) -> bool:
    """Whether a converted schema describes the content of a file."""
    if "binary" in (schema.get("format"), schema.get("contentEncoding")):
        return True
    return "contentMediaType" in schema and "contentEncoding" not in schema


def _types(node: Json) -> list[str]:
    declared = node.get("type")
    if node.get("format") == "int-or-string":  # Kubernetes declares it a string.
        return ["string", "integer"]
    if declared in (None, "any", ""):
        return list(dict.fromkeys(kind for keyword, kind in _IMPLIED_TYPES.items() if keyword in node))
    names = [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    names = [_TYPE_SPELLINGS.get(name, name) for name in names]
    if not ALL_TYPES.issuperset(names):
        raise Fault(f"the type {declared!r:.60} is unknown. Use one of {', '.join(sorted(ALL_TYPES))}")
    return list(dict.fromkeys(names))


def _with_numeric_bounds(node: Json) -> Json:
    """Before OpenAPI 3.1, `exclusiveMinimum` is a flag on `minimum`."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool):
            node = dict(node)
            if node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)
    return node


def _choice(value: Any, types: list[str]) -> Any:
    """A value of an `enum`. In YAML, the strings `1` and `true` are often written without quotes."""
    if isinstance(value, int | float) and set(types) - {"null"} == {"string"}:
        return render(value)
    return as_json_data(value)


def _short_examples(node: Json) -> list[Any]:
    """The first example, unless it is an object or a list, which would cost many tokens."""
    examples = node.get("examples")
    example = examples[0] if isinstance(examples, list) and examples else node.get("example")
    return [example] if isinstance(example, str) or _is_number(example) else []
