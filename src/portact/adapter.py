"""How the core finds a framework: by name, in the entry-point group `portact.adapters`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any

from portact.core.log import logger
from portact.errors import DefinitionError, MissingExtra

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from portact.agents.driver import Driver, Outcome, Question
    from portact.core.action import BaseAction
    from portact.core.call import ainvoke, invoke
    from portact.core.context import Origin
    from portact.core.job import Job
    from portact.core.metering import AskedCall, Reply
    from portact.core.run import Run
    from portact.testing import Harness
    from portact.testing.recording.tape import Detour

GROUP = "portact.adapters"

# What an adapter's author needs. These modules import this one, so they are loaded on first use.
_LAZY = {
    "portact.agents.driver": ("Driver", "Outcome", "Question"),
    "portact.core.call": ("ainvoke", "invoke"),
    "portact.core.context": ("Origin",),
    "portact.core.job": ("Job",),
    "portact.core.metering": ("AskedCall", "Reply"),
    "portact.core.run": ("Run",),
}

__all__ = [
    "Adapter",
    "AskedCall",
    "Driver",
    "Job",
    "Origin",
    "Outcome",
    "Question",
    "Reply",
    "Run",
    "ainvoke",
    "invoke",
]


class Adapter:
    """Translates between portact and one framework.

    Loading an adapter must not import its framework, so its methods import what they need. An object is
    recognised by the packages that its classes come from: whoever holds one has imported them already.

    Attributes:
        extra: The extra of portact that installs the framework.
        packages: The framework's top-level packages.
        control_flow: The names of the framework's exceptions that must pass through a tool untouched.
        pauses: Those of them that wait for a person, and so must pass through a guard as well.
    """

    extra: str | None = None
    packages: tuple[str, ...] = ()
    control_flow: tuple[str, ...] = ()
    pauses: tuple[str, ...] = ()

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        """The native tool for `action`."""
        raise NotImplementedError

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Apply the rules that hold for a whole set of tools."""
        return tools

    def action(self, tool: Any) -> BaseAction | None:
        """An action for `tool`, if it is one of the framework's tools. For our own export, its action."""
        return None

    def driver(self, agent: Any) -> Driver | None:
        """A driver for `agent`, if it is one of the framework's agents."""
        return None

    def harnesses(self) -> list[Harness]:
        """One for each kind of agent that the framework has."""
        return []

    def divert(self, detour: Detour) -> AbstractContextManager[object]:
        """For the length of the block, send calls of the framework's own tools through `detour`.

        This lets them be recorded and replayed. Actions need no such help.
        """
        return nullcontext()

    def tool(self, action: BaseAction, **kwargs: Any) -> Any:
        try:
            return self.export(action, **kwargs)
        except ModuleNotFoundError as error:
            if self.extra is None:
                raise
            raise MissingExtra.naming(self.extra, error) from error

    def own_classes(self, thing: object) -> list[type]:
        return [cls for cls in type(thing).__mro__ if cls.__module__.partition(".")[0] in self.packages]


@cache
def find_adapter(name: str) -> Adapter:
    registered = _entry_points()
    if name not in registered:
        raise DefinitionError(
            f"There is no adapter called {name!r}. Choose from: {', '.join(sorted(registered))}."
        )
    adapter: Adapter = registered[name].load()()
    return adapter


def adapters_for(thing: object) -> Iterator[Adapter]:
    """The adapters of the frameworks that `thing` belongs to."""
    if any(cls.__module__ != "builtins" for cls in type(thing).__mro__):
        yield from (adapter for adapter in all_adapters() if adapter.own_classes(thing))


def is_control_flow(error: BaseException) -> bool:
    """Whether `error` is a framework's way to pause, retry or cancel, and so no failure of the tool."""
    return _is_listed(error, lambda adapter: adapter.control_flow)


def is_pause(error: BaseException) -> bool:
    return _is_listed(error, lambda adapter: adapter.pauses)


def _is_listed(error: BaseException, names: Callable[[Adapter], tuple[str, ...]]) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(_is_listed(inner, names) for inner in error.exceptions)
    return any(cls.__name__ in names(a) for a in adapters_for(error) for cls in a.own_classes(error))


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=GROUP)}


@cache
def all_adapters() -> list[Adapter]:
    adapters = []
    for name in _entry_points():
        try:
            adapters.append(find_adapter(name))
        except Exception:
            logger.exception("The adapter %r cannot be loaded", name)
    return adapters


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        from importlib import import_module

        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
