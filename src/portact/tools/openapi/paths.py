"""Filling in an operation's path, so that a value cannot make it the path of something else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote

from portact.errors import ActionError
from portact.tools.openapi.operation import Input, Operation
from portact.tools.openapi.servers import TEMPLATE_VARIABLE

_LITERAL = "/?%!$&'()*+,;=:@"
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;]|$)")


def filled_path(operation: Operation, values: dict[str, Any], other_paths: Sequence[str]) -> str:
    """The escaped path for these values, by argument.

    Args:
        other_paths: Every path of the document that has this method, whether it was included or not.
    """
    inputs = [each for each in operation.inputs if each.place == "path"]
    texts = {each.name: _text(each, values.get(each.argument)) for each in inputs}
    parts = TEMPLATE_VARIABLE.split(operation.path)  # Literal text and the names of variables take turns.
    path = "".join(texts[part] if index % 2 else quote(part, _LITERAL) for index, part in enumerate(parts))
    # Many servers decode a path before they route it, so an escaped slash counts as well.
    decoded = unquote(path.partition("?")[0])
    if _DOT_SEGMENT.search(decoded):
        raise ActionError("A value in the path may not be '.' or '..', or have those between slashes.")
    if with_slash := [each.argument for each in inputs if "/" in unquote(texts[each.name])]:
        others = (template for template in other_paths if template != operation.path)
        if any(_fits(decoded, template) for template in others):
            raise ActionError(
                f"{with_slash[0]}: with its slash, the path would be that of another operation."
            )
    for each in inputs:
        if each.fixed is None and _names_other(operation.path, each.name, texts[each.name], other_paths):
            raise ActionError(
                f"{each.argument}: with this value, the path would be that of another operation."
            )
    return path


def _names_other(template: str, name: str, text: str, other_paths: Sequence[str]) -> bool:
    """Whether the value is what another path has in its place, such as `all` or the end of `7:purge`."""
    before, _, after = template.lower().partition(f"{{{name.lower()}}}")
    value = unquote(text).lower()
    spellings = [f"{before}{value}{after}"]
    if ":" in value:
        spellings.append(f"{before}{{}}:{value.rpartition(':')[2]}{after}")
    if "{" in value:  # It would be read as a variable.
        del spellings[0]
    return not _shapes(tuple(other_paths)).isdisjoint(map(_shape, spellings))


@lru_cache(maxsize=64)
def _shapes(templates: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_shape, templates))


def _shape(template: str) -> str:
    """A path without what many servers ignore: its case, a last slash and the names of its variables."""
    return TEMPLATE_VARIABLE.sub("{}", template).lower().rstrip("/")


def _text(parameter: Input, value: Any) -> str:
    assert parameter.style is not None
    escape = partial(quote, safe="/" if parameter.style.allows_reserved else "")
    text = parameter.style.text(parameter.name, value, escape)
    if value is None or value == "" or not unquote(text).strip("/"):
        raise ActionError(f"{parameter.argument} is part of the path, and may not be empty.")
    return text


def _fits(path: str, template: str) -> bool:
    segments = [segment for segment in path.lower().split("/") if segment]
    patterns = [segment for segment in TEMPLATE_VARIABLE.sub("*", template).lower().split("/") if segment]
    return len(segments) == len(patterns) and all(map(fnmatchcase, segments, patterns))
