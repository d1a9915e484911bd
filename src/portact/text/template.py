"""`Template`: a format string that a programmer wrote, checked before it is used."""

from __future__ import annotations

import re
from collections.abc import Mapping
from string import Formatter
from typing import Any

from portact.errors import DefinitionError


class Template:
    """A format string whose fields all have names. The values that fill it are never read as a format.

    Args:
        label: What the text is, for the `DefinitionError` that a fault in it raises.

    Attributes:
        names: The names that it needs values for. That of `{result.total}` is `result`.
    """

    def __init__(self, text: str, label: str) -> None:
        self._text, self._label = text, label
        self.names: set[str] = set()
        try:
            for _, field, spec, conversion in Formatter().parse(text):
                if field is not None:
                    self.names.add(_name_of(field, spec or "", conversion))
        except ValueError as error:
            raise DefinitionError(
                f"{label} is no format string: {error}. Write {{name}} for a value, and {{{{ for a brace."
            ) from None

    def fill(self, values: Mapping[str, Any]) -> str:
        """The text, with `values` in its fields."""
        try:
            return self._text.format_map(values)
        except AttributeError as error:
            if not isinstance(error.obj, Mapping):
                raise
            raise AttributeError(
                f"{self._label} reads .{error.name} of a dict. Write [{error.name}] for a key."
            ) from None


def _name_of(field: str, spec: str, conversion: str | None) -> str:
    parts = re.fullmatch(r"([^.\[]+)(?:\.\w+|\[[^\]]+\])*", field)
    if parts is None or parts[1].isdigit():
        raise ValueError(f"{{{field}}} names no value")
    if "{" in spec:  # A user could then choose the format, such as a width of a billion.
        raise ValueError(f"the format of {{{field}}} holds another field")
    if conversion not in (None, "r", "s", "a"):
        raise ValueError(f"!{conversion} is no conversion")
    return parts[1]
