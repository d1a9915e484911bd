"""Descriptions from a docstring in Google, NumPy or Sphinx style."""

import inspect
import re
import textwrap
from collections.abc import Collection, Iterable
from typing import NamedTuple

_OPENING_SECTION = re.compile(r"(Args|Arguments|Parameters|Params|Attributes|Returns|Raises): *\n")
_INDENTED_LINES = r"(?:\n(?:[ \t].*)?$)*"
_HEADING = r"(?:Args|Arguments|Params|(?:Other[ ])?Parameters|Attributes)"
_PARAMETER_SECTION = re.compile(
    rf"""(?:^{_HEADING}:[ ]*${_INDENTED_LINES}                                   # Google
        | ^{_HEADING}[ ]*\n-+[ ]*$(?:\n(?!.+\n-+[ ]*$).*)*                       # NumPy
        | ^[:@](?:param|parameter|arg|argument|key|keyword|type)[ ].*{_INDENTED_LINES}  # Sphinx
        )\n?""",
    re.MULTILINE | re.VERBOSE,
)


class Docstring(NamedTuple):
    """A parsed docstring.

    Attributes:
        description: The text before the first section.
        parameters: The description of each parameter, by name.
        whole: All the text except the sections on parameters, which a model reads in the schema.
    """

    description: str
    parameters: dict[str, str]
    whole: str


def read_docstring(text: str | None) -> Docstring:
    """Parse a docstring. One with no sections is all description."""
    text = text or ""
    if heading := _OPENING_SECTION.match(text):
        # Dedenting skips the first line, so it flattens a section that starts there. It may have already.
        rest = text[heading.end() :]
        text = f"\n{heading[0]}{rest if rest[:1].isspace() else textwrap.indent(rest, '    ')}"
    text = inspect.cleandoc(text)
    if ":" not in text and "---" not in text:
        return Docstring(text, {}, text)
    from docstring_parser import parse

    parsed = parse(f"\n{text}")  # The parser dedents again.
    if not parsed.meta:
        return Docstring(text, {}, text)
    parameters = {p.arg_name: " ".join(p.description.split()) for p in parsed.params if p.description}
    whole = _without_parameters(text, [p.arg_name for p in parsed.params])
    return Docstring((parsed.description or "").strip(), parameters, whole)


def read_docstrings(texts: Iterable[str | None]) -> Docstring:
    """Several docstrings as one, such as those of a class and of its method.

    The first with a description gives that. Each adds its text, unless an earlier one has said the same.
    """
    description, parts = "", list[str]()
    for docstring in map(read_docstring, texts):
        description = description or docstring.description
        if not any(docstring.whole in part for part in parts):
            parts.append(docstring.whole)
    return Docstring(description, {}, "\n\n".join(filter(None, parts)))


def completed(description: str, text: str | None) -> str:
    """A description that a framework made from the docstring `text`, with the paragraphs that it left out.

    A description that does not hold the docstring's first paragraph is the author's own, and stays.
    """
    known = _squeezed(description)

    def is_known(paragraph: str) -> bool:
        lines = [line for line in paragraph.split("\n") if not line.endswith(":")]
        return all(_squeezed(line) in known for line in lines)

    first, *later = read_docstring(text).whole.split("\n\n")
    if not is_known(first):
        return description
    return "\n\n".join([description, *(paragraph for paragraph in later if not is_known(paragraph))])


def _without_parameters(text: str, names: Collection[str]) -> str:
    """`text` without its sections on parameters. One that the parser could not read stays."""

    def kept(section: re.Match[str]) -> str:
        return "" if any(name in section[0] for name in names) else section[0]

    return _PARAMETER_SECTION.sub(kept, text).strip()


def _squeezed(text: str) -> str:
    return "".join(text.split())
