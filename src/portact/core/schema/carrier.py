"""For frameworks that take a tool's schema only as a Pydantic class."""

from copy import deepcopy
from typing import Any

from pydantic import BaseModel, ConfigDict

from portact.core.schema.walk import Schema


def carrier(schema: Schema) -> type[BaseModel]:
    """A class that reports `schema` as its own and accepts anything, since the call path validates."""

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow", defer_build=True)

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return deepcopy(schema)

    return Arguments
