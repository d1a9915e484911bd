"""An action's options, checked when the action is made."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypedDict

from portact.core.budget import check_amount
from portact.errors import DefinitionError

ArgumentFunction = Callable[[dict[str, Any]], Any]


class Options(TypedDict, total=False):
    """The keywords of `with_options`. `BaseAction` documents them."""

    read_only: bool
    idempotency_key: str | Callable[..., Any] | None
    max_output_chars: int | None
    mask_errors: bool


def refuse_unknown(given: Iterable[str]) -> None:
    from difflib import get_close_matches

    known = ["name", "description", *Options.__annotations__]
    for name in given:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(known)}."
            raise DefinitionError(f"{name!r} is not an option. {remedy}")


def check_options(action: Any) -> None:
    if not isinstance(action.name, str) or not action.name.strip():
        raise DefinitionError(f"name is {action.name!r}. Give some text.")
    if not isinstance(action.description, str):
        raise DefinitionError(f"description is {action.description!r}. Give some text.")
    for flag in ("read_only", "mask_errors"):
        if not isinstance(value := getattr(action, flag), bool):
            raise DefinitionError(f"{flag} is {value!r}. Give True or False.")
    check_amount("max_output_chars", action.max_output_chars, whole=True)


def argument_function(action: Any, option: str, keywords: Collection[str]) -> ArgumentFunction:
    """An option that is a function of some of the action's parameters, or of one dict of them all."""
    function = getattr(action, option)
    plain = inspect.getattr_static(action, option)
    if inspect.isfunction(plain) and plain.__code__.co_varnames[:1] != ("self",):
        function = plain  # A lambda in a class body is no method.
    if not callable(function):
        raise DefinitionError(f"{option} is {function!r}. Give a function of the action's arguments.")
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.name in keywords or p.default is p.empty]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return lambda arguments: function(**arguments)
    if all(name in keywords for name in names):
        return lambda arguments: function(**{name: arguments.get(name) for name in names})
    if len(names) == 1:
        return lambda arguments: function(dict(arguments))
    raise DefinitionError(f"{option} takes {', '.join(names)}. Take some of: {', '.join(keywords)}.")


def key_function(action: Any, keywords: Collection[str]) -> ArgumentFunction | None:
    key = action.idempotency_key
    if key is None:
        return None
    if not isinstance(key, str):
        return argument_function(action, "idempotency_key", keywords)
    if key not in keywords:
        raise DefinitionError(f"idempotency_key is {key!r}. Name one of: {', '.join(keywords)}.")
    return lambda arguments: arguments.get(key)
