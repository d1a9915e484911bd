"""An action's options, checked when the action is made."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from portact.amounts import check_amount
from portact.calls.call import Policy
from portact.calls.origin import ApprovalRequest
from portact.calls.spec import ActionSpec, RetryOn
from portact.errors import DefinitionError, did_you_mean
from portact.log import logger
from portact.stores.base import Store
from portact.stores.keys import Scope


class Options(TypedDict, total=False):
    """The keywords of `with_options`. `BaseAction` documents them."""

    read_only: bool
    idempotent: bool
    idempotency_key: str | Callable[..., Any] | None
    timeout: float | None
    retries: int
    retry_on: RetryOn | None
    cache_ttl: float | None
    cache_scope: str | Callable[[Any], Any] | None
    rate_limit: str | None
    max_concurrency: int | None
    requires_approval: bool | Callable[..., Any]
    approver: Callable[[ApprovalRequest], Any] | None
    policies: Sequence[Policy]
    store: Store | None
    scope: Callable[[Any], Scope] | None
    available: Callable[[Any], bool] | None
    grounded: Sequence[str]
    by_reference: bool | int
    max_output_chars: int | None
    mask_errors: bool


NAMES = frozenset(Options.__annotations__)
DEPENDENT = {"retry_on": "retries", "cache_scope": "cache_ttl"}

# An attribute of one of these names that holds something else is the author's own, and no option.
_COMMON_NAMES = ("store", "scope", "available", "grounded")
KEPT_AS = {"scope": "_scope_option", "available": "_available_option"}
"""For each option that is a function of `deps`, the attribute that keeps it if it was given as a keyword."""
_EXAMPLES = {"scope": "deps.tenant", "available": "deps.is_admin"}


def refuse_unknown(given: Mapping[str, Any]) -> None:
    """Raise `DefinitionError` for an unknown option, or a `store`, `scope` or `available` of a wrong type."""
    known = ["name", "description", *Options.__annotations__]
    for name in given:
        if name not in known:
            remedy = did_you_mean(name, known, 0.6) or f"The options are {', '.join(known)}."
            raise DefinitionError(f"{name!r} is not an option. {remedy}")
    if not isinstance(store := given.get("store"), Store | None):
        raise DefinitionError(
            f"store is a {type(store).__name__}. Give portact.stores.RedisStore(url) or MemoryStore()."
        )
    if not isinstance(names := given.get("grounded", ()), list | tuple):
        raise DefinitionError(f'grounded is {names!r}. Give a list of parameters, such as ["order_id"].')
    for name, example in _EXAMPLES.items():
        if given.get(name) is not None and not _takes_deps(given[name]):
            raise DefinitionError(
                f"{name} is {given[name]!r}. Give a sync function of deps, such as lambda deps: {example}."
            )


def given_options(action: ActionSpec) -> list[str]:
    """The options that were set on this object, and not on its class."""
    return [name for name in Options.__annotations__ if KEPT_AS.get(name, name) in vars(action)]


def deps_function(action: ActionSpec, option: str) -> Callable[[Any], Any] | None:
    """The action's `scope` or `available`: a keyword, or else an attribute that is a function of `deps`."""
    if KEPT_AS[option] in vars(action):
        given: Callable[[Any], Any] | None = vars(action)[KEPT_AS[option]]
        return given
    if option not in vars(action) and not hasattr(type(action), option):
        return None
    attribute = inspect.getattr_static(action, option, None)
    if not callable(attribute) and not isinstance(attribute, classmethod):
        return None
    from portact.policies.option_functions import option_value

    function = option_value(action, option)
    if option == "available" and inspect.ismethod(function) and not _names_deps(function):
        return None  # Such as `available(self, sku)`, which asks about stock.
    return function if _takes_deps(function) else None


def _names_deps(function: Any) -> bool:
    return list(inspect.signature(function).parameters)[:1] == ["deps"]


def _takes_deps(function: Any) -> bool:
    if not callable(function) or inspect.iscoroutinefunction(function):
        return False
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # Some built-ins, such as `str`, have no signature.
        return True
    return True


def check_options(action: Any) -> None:
    """Raise `DefinitionError` for an option that is invalid, contradicts another, or is misspelt."""
    if not isinstance(action.name, str) or not action.name.strip():
        raise DefinitionError(f"name is {action.name!r}. Give some text.")
    if not isinstance(action.description, str):
        raise DefinitionError(f"description is {action.description!r}. Give some text.")
    for flag in ("read_only", "idempotent", "mask_errors"):
        if not isinstance(value := getattr(action, flag), bool):
            raise DefinitionError(f"{flag} is {value!r}. Give True or False.")
    for name in ("max_output_chars", "max_concurrency"):
        check_amount(name, getattr(action, name), whole=True)
    for name in ("timeout", "cache_ttl"):
        check_amount(name, getattr(action, name))
    if not isinstance(action.by_reference, bool):
        check_amount("by_reference", action.by_reference, whole=True)
    check_amount("retries", action.retries, whole=True, least=0)
    if faults := [*_contradictions(action), *_misspelt(type(action))]:
        raise DefinitionError("\n".join(faults))
    if inspect.isfunction(inspect.getattr_static(type(action), "available", None)):
        _warn_unless_option(action)


def _warn_unless_option(action: Any) -> None:
    """A method `available(self, user)` may be meant to restrict callers, and must not fail to in silence."""
    if _takes_deps(action.available) and not _names_deps(action.available):
        logger.warning(
            "%s.available restricts no caller. If it should, name its parameter deps", type(action).__name__
        )


def is_safe_option(action: Any, option: str) -> bool:
    """Whether `option` is safe for an action of this kind."""
    if option in ("retries", "retry_on"):
        return bool(action.read_only or action.idempotent)
    if option == "idempotency_key":
        return not action.read_only
    if option in ("cache_ttl", "cache_scope"):
        return bool(action.read_only)
    return True


def _contradictions(action: Any) -> Iterator[str]:
    if action.retries and not is_safe_option(action, "retries"):
        yield "retries could repeat a side effect. Declare it read_only or idempotent, or drop retries."
    if action.cache_ttl and not is_safe_option(action, "cache_ttl"):
        yield "cache_ttl would skip a side effect. Declare it read_only, or drop cache_ttl."
    available = inspect.getattr_static(action, "available", None)
    if inspect.iscoroutinefunction(available) and "deps" in inspect.signature(available).parameters:
        yield "available is async, but tools are listed with no waiting. Make it a sync function of deps."
    if action.read_only and action.idempotency_key is not None:
        yield "idempotency_key is for side effects, but it is read_only. Use cache_ttl, or drop one."
    for option, needs in DEPENDENT.items():
        if getattr(action, option) is not None and not getattr(action, needs):
            yield f"{option} does nothing without {needs}. Set {needs} too."


def _misspelt(cls: type) -> Iterator[str]:
    """A fault for each class attribute that looks like a misspelt option, and would be ignored."""
    for base in cls.__mro__[:-1]:
        if base.__module__.startswith("portact."):
            continue
        for name, value in vars(base).items():
            if name in NAMES or not isinstance(value, bool | int | float | str | tuple):
                continue
            similar = [option for option in NAMES if option[0] == name[0] and option not in _COMMON_NAMES]
            if question := did_you_mean(name, similar, 0.85):
                yield f"{name!r} is not an option. {question} If not, rename it."
