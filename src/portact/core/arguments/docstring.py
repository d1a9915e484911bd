"""Descriptions from a docstring in Google, NumPy or Sphinx style."""

import inspect
from typing import NamedTuple


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(text: str | None) -> Docstring:
    text = inspect.cleandoc(text or "")
    if ":" not in text and "---" not in text:
        return Docstring(text, {})
    from docstring_parser import parse

    # The parser dedents again. The newline stops it from flattening a docstring that opens with `Args:`.
    parsed = parse(f"\n{text}")
    parameters = {p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description}
    return Docstring((parsed.description or "").strip() if parsed.meta else text, parameters)
