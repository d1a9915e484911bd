"""Where an action's entries are kept, and under which keys."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from hashlib import sha256
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import UUID, uuid4

from pydantic import AnyUrl, BaseModel, Secret, SecretBytes, SecretStr

from portact.stores.memory import DEFAULT, store_of

if TYPE_CHECKING:
    from portact.core.action import BaseAction

_NUMBERS = (int, float, complex, Decimal, Fraction)
_BY_REPR = (str, *_NUMBERS, type(None), bytes, bytearray, Enum, date, time, timedelta, UUID, PurePath, AnyUrl)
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
        """The same in every process. Raises `TypeError` for a part that is not data."""
        return f"{kind}:{self._owner}:{_hashed(_spelt(parts, _refused))}"


def digest(value: Any) -> str:
    """Equal for equal data, in any process. Any other object is equal only to itself."""
    return _hashed(_spelt(value, identity))


def _hashed(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:40]


def _spelt(value: Any, other: Callable[[object], str], above: tuple[int, ...] = ()) -> str:
    if isinstance(value, _BY_REPR) or type(value).__module__ == "ipaddress":
        return repr(value)
    if id(value) in above:
        return f"^{above.index(id(value))}"
    within = (*above, id(value))

    def spelt(part: Any) -> str:
        return _spelt(part, other, within)

    if isinstance(value, Mapping):
        text = "{" + ",".join(sorted(f"{spelt(key)}:{spelt(item)}" for key, item in value.items())) + "}"
    elif isinstance(value, list | tuple):
        text = "[" + ",".join(map(spelt, value)) + "]"
    elif isinstance(value, Set):
        text = "<" + ",".join(sorted(map(spelt, value))) + ">"
    else:
        state = _state(value)
        return other(value) if state is None else type(value).__qualname__ + spelt(state)
    # A container's subclass may say who the caller is in an attribute.
    return text + spelt(vars(value)) if getattr(value, "__dict__", None) else text


def _state(value: Any) -> Any:
    """All that a record holds, not only its fields. `None` if `value` is no record."""
    if isinstance(value, BaseModel):
        return [dict(value), value.__pydantic_private__]
    if dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})
    return [value.get_secret_value()] if isinstance(value, Secret | SecretStr | SecretBytes) else None


def _refused(thing: object) -> NoReturn:
    raise TypeError(
        f"idempotency_key gave a {type(thing).__name__}, which is not data. Give text or numbers."
    )


def identity(thing: object) -> str:
    """Stands for this one object. Not its id, which the next object may be given."""
    if (token := _tokens.get(id(thing))) is None:
        token = uuid4().hex
        try:
            weakref.finalize(thing, _tokens.pop, id(thing), None)
        except TypeError:
            return _pinned_token(id(thing), _Pin(thing))
        token = _tokens.setdefault(id(thing), token)
    return token


@dataclasses.dataclass(frozen=True)
class _Pin:
    thing: object = dataclasses.field(compare=False)


@lru_cache(maxsize=128)
def _pinned_token(address: int, pin: _Pin) -> str:
    """Some objects, as a database connection may, cannot tell when they are gone, so the latest are held."""
    return uuid4().hex
