"""Detecting parameters that only a framework can fill in, such as LangChain's `RunnableConfig`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin, get_type_hints

from portact.calls.arguments.callables import open_parameters, underlying
from portact.errors import DefinitionError
from portact.frameworks import all_adapters

_NAMES = re.compile(r"^Injected|Context(Wrapper)?$|Runtime$|^RunnableConfig$")


def refuse_injected(function: Any) -> None:
    """Raise `DefinitionError` if `function` has such a parameter. The model would be asked for it."""
    names = {parameter.name for parameter in open_parameters(function)}
    try:
        hints = get_type_hints(underlying(function), include_extras=True)
    except Exception:  # Reading the signature reports it.
        return
    for parameter, hint in hints.items():
        if parameter not in names:
            continue
        kind = next(filter(_is_injected, _classes(hint)), None)
        if kind:
            raise DefinitionError(
                f"parameter {parameter!r} takes {kind.__name__}, which only its framework can fill in. "
                "Make the function that framework's tool first, or take an ActionContext."
            )


def _classes(hint: Any) -> Iterator[type]:
    """Every class in a type hint, with its bases and the classes of its `Annotated` metadata."""
    head = get_origin(hint) or hint
    yield from (head if isinstance(head, type) else type(head)).__mro__
    for argument in get_args(hint):
        yield from _classes(argument)


def _is_injected(kind: type) -> bool:
    return bool(_NAMES.search(kind.__name__)) and any(
        f"{kind.__module__}.".startswith(f"{package}.")
        for adapter in all_adapters()
        for package in adapter.packages
    )
