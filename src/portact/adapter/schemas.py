"""For adapters: an action's schema as a framework takes it, and tools for reshaping a JSON Schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from portact.calls.arguments.typed import TypedParameters
from portact.calls.spec import parameters_of
from portact.schema.describe import python_type
from portact.schema.inline import inline
from portact.schema.walk import Document, Schema, descendants, rewrite, without
from portact.tools.action import BaseAction

if TYPE_CHECKING:
    from pydantic import BaseModel

__all__ = [
    "Document",
    "Schema",
    "TypedParameters",
    "descendants",
    "from_signature",
    "inline",
    "named_arguments",
    "python_type",
    "rewrite",
    "schema_model",
    "tool_schema",
    "without",
]


def tool_schema(action: BaseAction, *, inlined: bool = False, identifiers_only: bool = False) -> Schema:
    """A fresh copy of the action's schema, as a model is to be shown it.

    Args:
        inlined: Replace each `$ref` by its target, for a framework that cannot send `$defs`.
        identifiers_only: Rename each parameter that is no Python identifier. A call may use either name.
    """
    parameters = parameters_of(action)
    schema = parameters.exported(lambda name: False) if identifiers_only else parameters.exported()
    return inline(schema, action.name) if inlined else schema


def schema_model(schema: Schema) -> type[BaseModel]:
    """A Pydantic class that reports `schema` as its own, for a framework that takes a schema only so.

    It accepts any arguments, since the action validates them.
    """
    from pydantic import BaseModel, ConfigDict

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow", defer_build=True)

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return deepcopy(schema)

    return Arguments


def from_signature(schema: Mapping[str, Any]) -> Schema:
    """A schema that a framework made from a signature, as portact's are: closed, and without titles."""
    untitled = rewrite(without(dict(schema), "description"), lambda node: without(node, "title"))
    return {"additionalProperties": False, **untitled} if "properties" in untitled else untitled


def named_arguments(
    action: BaseAction, args: Sequence[Any], kwargs: dict[str, Any], *, from_model: bool = False
) -> dict[str, Any]:
    """The arguments of a Python call of a tool, with each positional one under its parameter's name.

    Args:
        from_model: A model wrote the call as code. A lone dict may then be all the arguments, and a fault
            raises `ActionError`, for the model to read, and not `TypeError`.
    """
    if from_model:
        return dict(parameters_of(action).by_name(args, kwargs))
    if not args:
        return kwargs
    names = list(tool_schema(action).get("properties", ()))
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"{action.name} takes {', '.join(names) or 'no arguments'}, and each only once.")
    return {**dict(zip(names, args, strict=False)), **kwargs}
