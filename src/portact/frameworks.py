"""Finding the installed adapters: by name, or by an object of their framework.

Adapters register in the entry-point group `portact.adapters`. They build on every other layer, so the core
knows them only through the `InstalledAdapter` protocol. `portact.adapter.Adapter` implements it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Protocol

from portact.errors import DefinitionError
from portact.log import logger

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "portact.adapters"


class Exporter(Protocol):
    """Turns actions into the tools of one framework, or of one wire format."""

    def tool(self, action: Any, **kwargs: Any) -> Any: ...
    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]: ...


class InstalledAdapter(Exporter, Protocol):
    """What the core asks of an adapter. `portact.adapter.Adapter` explains each member."""

    extra: str | None
    packages: tuple[str, ...]
    control_flow: tuple[str, ...]
    pauses: tuple[str, ...]
    blocks: tuple[str, ...]

    def own_classes(self, thing: object) -> list[type]: ...
    def action(self, tool: Any) -> Any: ...
    def driver(self, agent: Any) -> Any: ...
    def media(self, value: Any) -> Any: ...
    def harnesses(self) -> list[Any]: ...
    def divert(self, detour: Any) -> AbstractContextManager[object]: ...


def find_adapter(name: str, also_known: tuple[str, ...] = ()) -> InstalledAdapter:
    """The adapter that is registered as `name`. If there is none, the error also offers `also_known`."""
    registered = _entry_points()
    if name not in registered:
        choices = ", ".join(sorted([*registered, *also_known]))
        raise DefinitionError(f"There is no adapter called {name!r}. Choose from: {choices}.")
    return _load(name)


@cache
def all_adapters() -> list[InstalledAdapter]:
    """Every installed adapter. One that cannot be loaded is logged and left out."""
    adapters = []
    for name in _entry_points():
        try:
            adapters.append(_load(name))
        except Exception:
            logger.exception("The adapter %r cannot be loaded", name)
    return adapters


def adapters_for(thing: object) -> Iterator[InstalledAdapter]:
    """The adapters of the frameworks that `thing` belongs to."""
    if any(cls.__module__ != "builtins" for cls in type(thing).__mro__):
        yield from (adapter for adapter in all_adapters() if adapter.own_classes(thing))


def is_control_flow(error: BaseException) -> bool:
    """Whether `error` is a framework's way to pause, retry, block or cancel, and so no failure of a tool."""
    return _is_listed(error, "control_flow") or is_block(error)


def is_pause(error: BaseException) -> bool:
    """Whether `error` is a framework's way to wait for a person."""
    return _is_listed(error, "pauses")


def is_block(error: BaseException) -> bool:
    """Whether `error` says that a framework's guardrail refused the request."""
    return _is_listed(error, "blocks")


def _is_listed(error: BaseException, kind: Literal["control_flow", "pauses", "blocks"]) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(_is_listed(inner, kind) for inner in error.exceptions)
    for adapter in adapters_for(error):
        if any(cls.__name__ in getattr(adapter, kind, ()) for cls in adapter.own_classes(error)):
            return True
    return False


@cache
def _load(name: str) -> InstalledAdapter:
    adapter: InstalledAdapter = _entry_points()[name].load()()
    return adapter


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=GROUP)}
