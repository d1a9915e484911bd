"""A call's result as JSON data, in which values can be looked for."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from portact.schema.payload import decode
from portact.text.rendering import as_data


def result_data(result: Any) -> Any:
    """The result as the data that a model reads. Text that is a JSON object or list is parsed."""
    data = as_data(result)
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return decode(data)
    return data
