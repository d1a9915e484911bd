"""An action's options, checked when the action is made."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from portact.core.budget import check_amount
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact.core.call import Call, Policy
    from portact.policies.approval import ApprovalRequest
    from portact.stores import Store

CallFunction = Callable[["Call"], Any]
RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[BaseException], bool]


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
    by_reference: bool | int
    max_output_chars: int | None
    mask_errors: bool


NAMES = frozenset(Options.__annotations__)
DEPENDENT = {"retry_on": "retries", "cache_scope": "cache_ttl"}

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_RATE = rf"\s*([1-9]\d*)\s*(?:/|per)\s*([1-9]\d*)?\s*({'|'.join(_SECONDS)})s?\s*"
_WHOLE = ("args", "arguments", "kwargs", "params")


def refuse_unknown(given: Mapping[str, Any]) -> None:
    known = ["name", "description", *Options.__annotations__]
    for name in given:
        if name not in known:
            close = _closest(name, known, 0.6)
            remedy = f"Did you mean {close!r}?" if close else f"The options are {', '.join(known)}."
            raise DefinitionError(f"{name!r} is not an option. {remedy}")
    if (store := given.get("store")) is not None:  # An attribute of that name may be the author's own.
        from portact.stores.base import Store

        if not isinstance(store, Store):
            raise DefinitionError(
                f"store is a {type(store).__name__}. Give portact.stores.RedisStore(url) or MemoryStore()."
            )


def check_options(action: Any) -> None:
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
    if action.rate_limit is not None:
        read_rate(action.rate_limit)
    if faults := [*_contradictions(action), *_misspelt(type(action))]:
        raise DefinitionError("\n".join(faults))


def read_rate(rate: object) -> tuple[int, int]:
    """The calls and the seconds of a `rate_limit`."""
    if not isinstance(rate, str) or not (found := re.fullmatch(_RATE, rate, re.IGNORECASE)):
        raise DefinitionError(f'rate_limit is {rate!r}. Write it like "10/second" or "100/5 minutes".')
    return int(found[1]), int(found[2] or 1) * _SECONDS[found[3].lower()]


def suits(action: Any, option: str) -> bool:
    """Whether `option` is safe for an action of this kind."""
    if option in ("retries", "retry_on"):
        return bool(action.read_only or action.idempotent)
    if option == "idempotency_key":
        return not action.read_only
    return bool(action.read_only) if option in ("cache_ttl", "cache_scope") else True


def _contradictions(action: Any) -> Iterator[str]:
    if action.retries and not suits(action, "retries"):
        yield "retries could repeat a side effect. Declare it read_only or idempotent, or drop retries."
    if action.cache_ttl and not suits(action, "cache_ttl"):
        yield "cache_ttl would skip a side effect. Declare it read_only, or drop cache_ttl."
    if action.read_only and action.idempotency_key is not None:
        yield "idempotency_key is for side effects, but it is read_only. Use cache_ttl, or drop one."
    for option, needs in DEPENDENT.items():
        if getattr(action, option) is not None and not getattr(action, needs):
            yield f"{option} does nothing without {needs}. Set {needs} too."


def _misspelt(cls: type) -> Iterator[str]:
    """A class attribute that is one slip from an option would otherwise be ignored in silence."""
    for base in cls.__mro__[:-1]:
        if not base.__module__.startswith("portact."):
            for name, value in vars(base).items():
                if name not in NAMES and isinstance(value, bool | int | float | str | tuple):
                    similar = [option for option in NAMES if option[0] == name[0] and option != "store"]
                    if close := _closest(name, similar, 0.85):
                        yield f"{name!r} is not an option. Did you mean {close!r}? If not, rename it."


def _closest(name: str, known: list[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, known, n=1, cutoff=cutoff)), None)


def unbound(action: Any, option: str) -> Any:
    """The option's value. A lambda or a plain function in a class body is no method."""
    plain = inspect.getattr_static(action, option)
    is_function = inspect.isfunction(plain) and plain.__code__.co_varnames[:1] != ("self",)
    return plain if is_function else getattr(action, option)


def call_function(
    action: Any, option: str, keywords: Collection[str], contexts: Collection[str]
) -> CallFunction:
    """An option that is a function of some of `execute`'s parameters, or of one dict of the arguments."""
    function = unbound(action, option)
    if not callable(function):
        raise DefinitionError(f"{option} is {function!r}. Give a function of the action's arguments.")
    known = [*keywords, *contexts]
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.name in known or p.default is p.empty]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return lambda call: function(**call.arguments, **{n: call.context for n in contexts if n in names})
    if all(name in known for name in names):
        return lambda call: function(
            **{n: call.context if n in contexts else call.arguments.get(n) for n in names}
        )
    # A slip in a name would hand over the dict, and a predicate on that may never ask for approval.
    if len(names) == 1 and (names[0] in _WHOLE or not _closest(names[0], known, 0.75)):
        return lambda call: function(dict(call.arguments))
    raise DefinitionError(f"{option} takes {', '.join(names)}. Take some of: {', '.join(known)}.")


def key_function(action: Any, keywords: Collection[str], contexts: Collection[str]) -> CallFunction | None:
    key = action.idempotency_key
    if key is None:
        return None
    if not isinstance(key, str):
        return call_function(action, "idempotency_key", keywords, contexts)
    if key not in keywords:
        raise DefinitionError(f"idempotency_key is {key!r}. Name one of: {', '.join(keywords)}.")
    return lambda call: call.arguments.get(key)
