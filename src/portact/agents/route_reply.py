"""`RouteReply`: the words in which a route gives its result, or its action's error."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.text.template import Template

Wording = str | Callable[..., Any]
"""A format string, or a function whose parameters are named as its fields would be."""


class RouteReply:
    """A route's `reply` or `error_reply`, checked against the values that it will be given.

    Args:
        label: Names the option and the route in a `DefinitionError`.
        subject: The name of the main value: `"result"` or `"error"`.
        names: The names of the other values.
    """

    def __init__(self, wording: Wording, label: str, subject: str, names: Collection[str]) -> None:
        self._known = list(dict.fromkeys([*names, subject]))
        self._wording: Template | Callable[..., Any]
        if isinstance(wording, str):
            self._wording = Template(wording, label)
            self._wanted = sorted(self._wording.names)
        elif callable(wording):
            self._wording = wording
            self._wanted = _wanted_by(wording, self._known, label)
        else:
            raise DefinitionError(f"{label} is {wording!r}. Give a format string or a function.")
        if unknown := [name for name in self._wanted if name not in self._known]:
            raise DefinitionError(
                f"{label} needs {unknown[0]!r}, which it is not given. Use: {', '.join(self._known)}."
            )
        if subject in names and subject in self._wanted:
            raise DefinitionError(
                f"{label} needs {subject!r}, which is also an argument or a step. Rename that."
            )

    async def write(self, values: Mapping[str, Any], wait: Waiter) -> Any:
        """The answer. An optional argument that has no value is `None`."""
        wanted = {name: values.get(name) for name in self._wanted}
        if isinstance(self._wording, Template):
            return self._wording.fill(wanted)
        return await wait.call(partial(self._wording, **wanted))


def _wanted_by(function: Callable[..., Any], known: list[str], label: str) -> list[str]:
    """The names of the values that `function` takes, or cannot do without."""
    remedy = f"Give a function whose parameters are named after some of: {', '.join(known)}."
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise DefinitionError(f"{label} has no signature. {remedy}") from None
    wanted = []
    for each in parameters:
        if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            raise DefinitionError(f"{label} takes {each.name!r} only by position. {remedy}")
        if each.kind is each.VAR_KEYWORD:
            wanted += known
        elif each.name in known or each.default is each.empty:
            wanted.append(each.name)
    return wanted
