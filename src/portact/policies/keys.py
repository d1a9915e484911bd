"""Where an action's entries are kept, and under which keys."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

from pydantic import AnyUrl, BaseModel

from portact.core.output import ActionOutput
from portact.stores.memory import DEFAULT, store_of

if TYPE_CHECKING:
    from portact.core.action import BaseAction

_BY_REPR = (str, bytes, int, float, type(None), Decimal, date, time, timedelta, UUID, PurePath, Enum, AnyUrl)
_tokens: dict[int, str] = {}


class Home:
    """In a store of the author's, actions of one name are one action. In the default store, none are."""

    def __init__(self, action: BaseAction) -> None:
        self.store = store_of(action)
        self.is_chosen = self.store is not DEFAULT
        # On the action, so that a copy with other options spends the same limits.
        family = vars(action).setdefault("_family", uuid4().hex)
        self._owner = action.name if self.is_chosen else family

    def key(self, kind: str, *parts: Any) -> str:
        return f"{kind}:{self._owner}:{digest(parts)}"


def digest(value: Any) -> str:
    """Equal for equal data, in any process. Any other object is equal only to itself."""
    return sha256(_spelt(value).encode(errors="surrogatepass")).hexdigest()[:40]


def as_entry(output: ActionOutput) -> dict[str, Any]:
    return {name: getattr(output, name) for name in output.__match_args__}


def _spelt(value: Any) -> str:
    if isinstance(value, _BY_REPR):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{_spelt(k)}:{_spelt(v)}" for k, v in value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_spelt, value)) + "]"
    if isinstance(value, Set):
        return "<" + ",".join(sorted(map(_spelt, value))) + ">"
    kind = type(value).__qualname__
    if isinstance(value, BaseModel):
        return kind + _spelt([dict(value), value.__pydantic_private__])
    if dataclasses.is_dataclass(value):
        return kind + _spelt({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if type(value).__module__ == "ipaddress":
        return repr(value)
    return kind + _spelt(value.get_secret_value()) if hasattr(value, "get_secret_value") else _token(value)


def _token(thing: object) -> str:
    """Not its id, which the next object may be given."""
    if (token := _tokens.get(id(thing))) is None:
        token = uuid4().hex
        try:
            weakref.finalize(thing, _tokens.pop, id(thing), None)
        except TypeError:  # With no way to know when it is gone, it matches nothing.
            return token
        token = _tokens.setdefault(id(thing), token)
    return token
