"""Compiling a function's signature into a Pydantic validator and a JSON Schema."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from types import FrameType, SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from portact.calls.arguments.annotations import normalize_annotation, typed_dict
from portact.calls.arguments.callables import open_parameters, underlying
from portact.calls.context import is_context
from portact.errors import DefinitionError
from portact.schema.walk import Schema


class _SchemaGenerator(GenerateJsonSchema):
    """Writes a schema with no titles for fields, and with its keys in the author's order."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        """Give no field a title."""
        return False

    def encode_default(self, dft: Any) -> Any:
        """Leave out a default such as `math.inf`, which would make every request invalid JSON."""
        encoded = super().encode_default(dft)
        try:
            json.dumps(encoded, allow_nan=False)
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from error
        return encoded

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        """Keep the keys in the author's order."""
        return value


def compile_signature(
    function: Callable[..., Any], descriptions: Mapping[str, str], namespace: Mapping[str, Any]
) -> tuple[TypeAdapter[dict[str, Any]], Schema, list[inspect.Parameter]]:
    """The validator, the schema and the parameters of `function`, with their annotations resolved.

    Raises one `DefinitionError` that lists every faulty parameter.
    """
    _refuse_missing_self(function)
    parameters = open_parameters(function)
    fields, faults, copies = {}, {}, dict[type, Any]()
    for index, parameter in enumerate(parameters):
        try:
            annotation = _annotation(parameter, underlying(function), namespace, copies)
            parameters[index] = parameter.replace(annotation=annotation)
            if not is_context(annotation):
                fields[parameter.name] = _field(parameter, annotation, descriptions.get(parameter.name))
        except DefinitionError as fault:
            faults[parameter.name] = str(fault)
    try:
        adapter, schema = _compile(fields)
    except Exception as error:
        faults |= _fields_without_schema(fields) or {
            ", ".join(fields): f"cannot be described together ({error})."
        }
    if faults:
        raise DefinitionError("\n".join(f"parameter {name!r} {fault}" for name, fault in faults.items()))
    return adapter, schema, parameters


def _refuse_missing_self(function: Callable[..., Any]) -> None:
    """Refuse a method with no `self`. Its first parameter would get the instance, and be hidden."""
    if not inspect.ismethod(function):
        return
    first = next(iter(inspect.signature(function.__func__).parameters.values()), None)
    if first is None or (
        first.name not in ("self", "cls")
        and first.kind is not first.VAR_POSITIONAL
        and first.annotation is not first.empty
    ):
        raise DefinitionError("its method takes no self. Add self as the first parameter.")


def _annotation(
    parameter: inspect.Parameter, function: Any, namespace: Mapping[str, Any], copies: dict[type, Any]
) -> Any:
    """The parameter's resolved type. Raises `DefinitionError` if it has none that a model can be told."""
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise DefinitionError(
            "is variadic, so a model cannot be told what it takes. Take a list or a dict, or use "
            "from_schema. If a decorator wrote this function, give it functools.wraps."
        )
    if parameter.annotation is parameter.empty:
        if parameter.name == "self":
            raise DefinitionError("is unbound. Pass a bound method: action(instance.method).")
        kind = type(parameter.default) if type(parameter.default) in (bool, int, float) else str
        raise DefinitionError(f"has no type. Annotate it, e.g. {parameter.name}: {kind.__name__}.")
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    local_names = {**_enclosing_locals(function), **namespace}
    try:
        hints = get_type_hints(holder, getattr(function, "__globals__", {}), local_names, include_extras=True)
        return normalize_annotation(hints["value"], copies)
    except Exception as error:
        raise DefinitionError(
            f"has a type that cannot be resolved ({error}). Define or import it at module level, "
            "outside TYPE_CHECKING."
        ) from error


def _enclosing_locals(function: Any) -> Mapping[str, Any]:
    """The local names of the function that is defining `function`. Postponed annotations may use them."""
    scope, found, _ = getattr(function, "__qualname__", "").rpartition(".<locals>.")
    frame: FrameType | None = sys._getframe() if found else None
    while frame is not None and frame.f_code.co_qualname != scope:
        frame = frame.f_back
    return {} if frame is None else frame.f_locals


def _field(parameter: inspect.Parameter, annotation: Any, description: str | None) -> Any:
    """`annotation`, with the parameter's default and description attached."""
    if isinstance(parameter.default, FieldInfo):
        annotation = Annotated[annotation, parameter.default]
    elif parameter.default is not parameter.empty:
        annotation = Annotated[annotation, Field(default=parameter.default)]
    notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
    description = notes[0] if notes else description
    if description and FieldInfo.from_annotation(annotation).description is None:
        annotation = Annotated[annotation, Field(description=description)]
    return annotation


def _compile(fields: dict[str, Any]) -> tuple[TypeAdapter[dict[str, Any]], Schema]:
    # Unlike a model, a TypedDict takes any name, and validates straight into keyword arguments.
    arguments = typed_dict("Arguments", fields)
    arguments.__pydantic_config__ = ConfigDict(extra="forbid")
    adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(arguments)
    schema = adapter.json_schema(schema_generator=_SchemaGenerator)
    schema.pop("title", None)
    return adapter, schema


def _fields_without_schema(fields: dict[str, Any]) -> dict[str, str]:
    """The fault of each field that has no JSON Schema, by its name."""
    faults = {}
    for name, annotation in fields.items():
        try:
            _compile({name: annotation})
        except Exception as error:
            reason = str(error).partition("\n")[0].partition(" Set `arbitrary_types_allowed")[0]
            faults[name] = f"has no JSON Schema ({reason}). Use JSON types, a dataclass or a Pydantic model."
    return faults
