"""Keys, taken out of JSON data."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from portact.text.secrets import MASK, SECRET_FIELD, SHORTEST, masker


def without_keys(data: Any, keys: Iterable[str]) -> Any:
    mask, text = masker(keys), json.dumps(data, ensure_ascii=False)

    def masked(data: Any, field: str = "") -> Any:
        if isinstance(data, dict):
            return {mask(name): masked(item, name) for name, item in data.items()}
        if isinstance(data, list | tuple):
            return list(map(masked, data))
        if not isinstance(data, str):
            return data
        return MASK if len(data) >= SHORTEST and SECRET_FIELD.search(field) else mask(data)

    return data if mask(text) == text else masked(data)
