"""The parameters of an imported tool: its framework's schema, corrected from the author's function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from portact.calls.arguments.callables import bound_keywords, open_parameters, underlying
from portact.calls.arguments.decimals import has_decimals
from portact.calls.arguments.declared import DeclaredParameters
from portact.calls.arguments.parameters import Parameters
from portact.schema.walk import Schema, without


def imported_parameters(
    schema: Mapping[str, Any], function: Callable[..., Any] | None, context: str
) -> DeclaredParameters:
    """The parameters for `schema`, less what a partial has bound, and with null wherever `function` takes it.

    Args:
        context: The name under which the `ActionContext` is passed.
    """
    declared = DeclaredParameters(_without_properties(schema, bound_keywords(function)), [context])
    if function is not None and (names := _lost_nulls(function, declared)):
        declared = DeclaredParameters(_accepting_null(declared.schema, names), [context])
    declared.takes_decimals = has_decimals(declared.schema)
    return declared


def _without_properties(schema: Mapping[str, Any], names: set[str]) -> Mapping[str, Any]:
    if not names or "properties" not in schema:
        return schema
    required = [name for name in schema.get("required", ()) if name not in names]
    properties = without(schema["properties"], *names)
    return {**schema, "properties": properties, "required": required, "additionalProperties": False}


def _lost_nulls(function: Callable[..., Any], declared: Parameters) -> list[str]:
    """The parameters that take `None`, though the framework's schema would have their default used for it."""
    try:
        hints, parameters = get_type_hints(underlying(function)), open_parameters(function)
    except Exception:  # The framework has accepted the function, so its schema stands.
        return []
    return [
        parameter.name
        for parameter in parameters
        if parameter.default is not None
        and parameter.name in declared.schema.get("properties", ())
        and get_origin(hints.get(parameter.name)) in (Union, UnionType)
        and NoneType in get_args(hints[parameter.name])
        and "null" not in declared.types_of(parameter.name)
    ]


def _accepting_null(schema: Schema, names: list[str]) -> Schema:
    properties = dict(schema["properties"])
    for name in names:
        notes = {key: value for key, value in properties[name].items() if key in ("description", "default")}
        properties[name] = {"anyOf": [without(properties[name], *notes), {"type": "null"}], **notes}
    return {**schema, "properties": properties}
