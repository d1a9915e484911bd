"""Descriptions from a docstring in Google, NumPy or Sphinx style."""

import inspect
import re
import textwrap
from typing import NamedTuple

_OPENING_SECTION = re.compile(r"(Args|Arguments|Parameters|Params|Attributes|Returns|Raises): *\n")


class Docstring(NamedTuple):
    """A parsed docstring: its description, and that of each parameter by name."""

    description: str
    parameters: dict[str, str]


def read_docstring(text: str | None) -> Docstring:
    """Parse a docstring. One with no sections is all description."""
    text = text or ""
    if heading := _OPENING_SECTION.match(text):
        # Dedenting skips the first line, so it flattens a section that starts there. It may have already.
        rest = text[heading.end() :]
        text = f"\n{heading[0]}{rest if rest[:1].isspace() else textwrap.indent(rest, '    ')}"
    text = inspect.cleandoc(text)
    if ":" not in text and "---" not in text:
        return Docstring(text, {})
    from docstring_parser import parse

    parsed = parse(f"\n{text}")  # The parser dedents again.
    parameters = {p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description}
    return Docstring((parsed.description or "").strip() if parsed.meta else text, parameters)
