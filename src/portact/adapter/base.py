"""`Adapter`: the class that connects portact to one framework."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pkgutil import resolve_name
from typing import Any, Protocol

from portact.adapter.harness import Harness
from portact.errors import MissingExtra
from portact.guard.driver import Driver
from portact.tools.action import BaseAction
from portact.types.media import Media


class ToolInterceptor(Protocol):
    """Stands between a framework and one of its own tools, while a run is recorded or replayed."""

    def __call__(
        self,
        name: str,
        arguments: Any,
        work: Callable[[], Any],
        *,
        is_async: bool = False,
        call_id: str | None = None,
    ) -> Any:
        """Call `work`, which runs the tool, or return what it gave when it was recorded.

        Args:
            is_async: `work` is async, and so is this call.
            call_id: Tells parallel calls with equal arguments apart. Without it, they go by their order.
        """


class Adapter:
    """Connects portact to one framework. Subclass it, and name the parts.

    portact loads every installed adapter, so this class must not import its framework. Each part is therefore
    named as `"module:object"`, and imported on first use. A module that starts with a dot is one of the
    subclass's own package.

    Attributes:
        extra: The extra of portact that installs the framework.
        packages: The packages that the framework's classes come from. By them its objects are recognised.
        marker_module: A module that only the framework has, if users may have a package of the same name.
        control_flow: The names of the framework's exceptions that must pass through a tool untouched.
        pauses: Those of them that wait for a person, and so must pass through a guard as well.
        blocks: The names of its exceptions by which a guardrail refuses a request.
        exporter: Takes an action and the user's keywords, and returns the framework's tool.
        importer: Takes any object of the framework's. Returns an action if that is a tool, or else `None`.
        driver_class: A `FrameworkDriver`.
        interceptor: Takes a `ToolInterceptor`, and returns a context manager. Inside it, the calls of the
            framework's own tools go through that interceptor.
        media_reader: Takes any object of the framework's. Returns `Media` for a file, or else `None`.
        results: The names of the framework's own classes for a tool's result, such as LangGraph's `Command`.
        result_reader: Takes an action's name and such a result, or a list that starts with one. Returns a
            plain value or an `ActionOutput`, or raises `ActionError`.
        harness_classes: A `Harness` for each kind of agent that the framework has.
    """

    extra: str | None = None
    packages: tuple[str, ...] = ()
    marker_module: str | None = None
    control_flow: tuple[str, ...] = ()
    pauses: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    exporter: str | None = None
    importer: str | None = None
    driver_class: str | None = None
    interceptor: str | None = None
    media_reader: str | None = None
    results: tuple[str, ...] = ()
    result_reader: str | None = None
    harness_classes: tuple[str, ...] = ()

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        """The framework's tool for `action`."""
        if self.exporter is None:
            raise NotImplementedError(f"{type(self).__name__} names no exporter.")
        return self._load(self.exporter)(action, **kwargs)

    def tool(self, action: BaseAction, **kwargs: Any) -> Any:
        """`export`, with the command to install the framework if it is missing."""
        try:
            return self.export(action, **kwargs)
        except ModuleNotFoundError as error:
            if self.extra is None:
                raise
            raise MissingExtra.naming(self.extra, error) from error

    def fit_together(self, tools: list[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Apply any rules that hold for a whole set of exported tools."""
        return tools

    def action(self, tool: Any) -> BaseAction | None:
        """An action for `tool`, if it is one of the framework's tools. For an exported tool, its action."""
        action: BaseAction | None = None if self.importer is None else self._load(self.importer)(tool)
        return action

    def driver(self, agent: Any) -> Driver | None:
        """A driver for `agent`, if it is one of the framework's agents."""
        if self.driver_class is None:
            return None
        driver_class = self._load(self.driver_class)
        driver: Driver | None = driver_class(agent) if isinstance(agent, driver_class.agent_types) else None
        return driver

    def media(self, value: Any) -> Media | None:
        """`value` as `Media`, if it is the framework's own type for a picture or a file."""
        media: Media | None = None if self.media_reader is None else self._load(self.media_reader)(value)
        return media

    def result(self, name: str, value: Any) -> Any:
        """The result of the action `name`, which returned one of the framework's `results`."""
        return value if self.result_reader is None else self._load(self.result_reader)(name, value)

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        """For the length of a `with` block, send the calls of the framework's own tools through `detour`."""
        if self.interceptor is None or not self._is_loaded():
            return nullcontext()
        intercepting: AbstractContextManager[object] = self._load(self.interceptor)(detour)
        return intercepting

    def harnesses(self) -> list[Harness]:
        """A harness for each kind of agent that the framework has."""
        return [self._load(name)() for name in self.harness_classes]

    def own_classes(self, thing: object) -> list[type]:
        """Those classes of `thing` that belong to the framework."""
        if not self._is_loaded():
            return []
        prefixes = tuple(f"{package}." for package in self.packages)
        return [cls for cls in type(thing).__mro__ if f"{cls.__module__}.".startswith(prefixes)]

    def _is_loaded(self) -> bool:
        return self.marker_module is None or self.marker_module in sys.modules

    def _load(self, name: str) -> Any:
        if name.startswith("."):
            # The class that names the parts may be the base of another, in another package.
            owner = next(cls for cls in type(self).__mro__ if _names(cls, name))
            name = f"{sys.modules[owner.__module__].__package__}{name}"
        return resolve_name(name)


def _names(cls: type, part: str) -> bool:
    return any(value == part or (isinstance(value, tuple) and part in value) for value in vars(cls).values())
