"""An Action and its Input, as the call that the model meant."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple, Self

from portact.agents.provider import RequestedCall
from portact.core.arguments.parse import decode
from portact.core.rendering import render
from portact.core.toolkit import Toolkit

_NAMED = re.compile(r"[`*\s]*+(final answer|[^\s`*(\[{]*+)[`*\s]*+(.*)", re.DOTALL | re.I)
_INPUT = re.compile(r"(?:action input|input|arguments|args)?\**:[*\s]*+", re.I)
_REMARK = re.compile(r"(?<=[}`])[ \t]*+\n\s*+[^\W\d][^{}`]*+\Z")
# An object, a fence, nothing, `key=value`, or several lines.
_NO_LONE_VALUE = re.compile(r"""["'`]?\{|```|(?:none|null|n/a)?\Z|["']?\w++["']?\s*+[=:](?!//)|.*\n""", re.I)


class Written(NamedTuple):
    """
    Attributes:
        given: What is marked as the input.
        rest: Otherwise, what follows the name. It may be only a remark, so it is never a lone value.
    """

    name: str
    given: str | None = None
    rest: str = ""

    @classmethod
    def read(cls, action: str) -> Self:
        """`name`, `name {...}`, `name(...)`, `name[...]`, or both name and input in one JSON object."""
        with suppress(ValueError):
            match decode(_without_remark(action)):
                case {"action": str(name), "action_input": given} | {"name": str(name), "arguments": given}:
                    return cls(name, render(given))
        found = _NAMED.fullmatch(action)
        name, rest = found.groups() if found else ("", "")
        if rest[:1] + rest[-1:] in ("()", "[]"):
            return cls(name, rest[1:-1].strip())
        return cls(name, rest[label.end() :]) if (label := _INPUT.match(rest)) else cls(name, rest=rest)

    @property
    def value(self) -> str:
        """The input as one text, without its quotes."""
        given = self.given or ""
        with suppress(ValueError):
            if isinstance(text := decode(given), str):
                return text
        return given[1:-1] if re.fullmatch(r"'[^']*'|`[^`]*`", given) else given

    def call(self, actions: Toolkit) -> RequestedCall:
        """A lone value has one reading if the action has one parameter, and needs it."""
        if self.name in actions and not _NO_LONE_VALUE.match(self.given or ""):
            parameters = actions[self.name]._parameters
            if len(names := parameters.names) == 1 and parameters.schema.get("required"):
                return RequestedCall("", self.name, render({names[0]: self.value}))
        return RequestedCall("", self.name, _without_remark(self.rest if self.given is None else self.given))


def _without_remark(body: str) -> str:
    """Without a remark on the lines after the JSON. What is cut off stays so, and is refused."""
    found = _REMARK.search(body)
    return body[: found.start()] if found else body
