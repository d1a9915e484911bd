"""The check for a number that a user gives as a limit, such as `timeout` or `max_steps`."""

import math
from typing import Any

from portact.errors import DefinitionError


def check_amount(name: str, value: Any, *, whole: bool = False, least: float | None = None) -> None:
    """Raise `DefinitionError` unless `value` is `None`, or a number above 0 (or from `least` up)."""
    if value is None:
        return
    kinds = (int,) if whole else (int, float)
    if isinstance(value, kinds) and not isinstance(value, bool) and math.isfinite(value):
        is_in_range = value > 0 if least is None else value >= least
        if is_in_range:
            return
    kind = "whole number" if whole else "number"
    bound = "above 0" if least is None else f"from {least} up"
    raise DefinitionError(f"{name} is {value!r}. Give a {kind} {bound}.")
