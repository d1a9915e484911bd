"""For frameworks that take a tool's schema only as a Pydantic class, and call the tool as a function."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from portact.core.schema.walk import Schema

if TYPE_CHECKING:
    from portact.core.action import BaseAction


def carrier(schema: Schema) -> type[BaseModel]:
    """A class that reports `schema` as its own and accepts anything, since the call path validates."""

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow", defer_build=True)

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return deepcopy(schema)

    return Arguments


def by_name(action: BaseAction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a Python call, with each positional one under its parameter's name."""
    if not args:
        return kwargs
    names = list(action._parameters.exported().get("properties", ()))
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"{action.name} takes {', '.join(names) or 'no arguments'}, and each only once.")
    return {**dict(zip(names, args, strict=False)), **kwargs}
