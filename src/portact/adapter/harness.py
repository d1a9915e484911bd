"""A framework's real agent on an OpenAI-compatible endpoint, built and asked in one way for all."""

from __future__ import annotations

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from portact.errors import MissingExtra
from portact.frameworks import find_adapter
from portact.tools.action import BaseAction


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served. Frameworks send native tool calls only for a model name that they know."""

    base_url: str
    model: str = "gpt-4o"
    api_key: str = field(default="unused", repr=False)


class Harness(ABC):
    """One kind of agent of one framework. An adapter offers these so that the shared suites can test it.

    Attributes:
        framework: The adapter's name.
        name: The kind of agent, as a table shows it.
        gaps: Each conformance case that this agent cannot pass, with the reason. A gap that passes fails.
    """

    framework: str
    name: str
    gaps: Mapping[str, str] = {}

    def agent(self, actions: Iterable[BaseAction], endpoint: Endpoint, **options: Any) -> Any:
        """An agent whose tools are exported from `actions`."""
        return self.build([action.as_tool(self.framework) for action in actions], endpoint, **options)

    @abstractmethod
    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        """An agent with native `tools` and default client settings. `options` go to its constructor."""

    @abstractmethod
    def own_tool(self, function: Callable[..., Any]) -> Any:
        """A tool that the framework itself makes from a function with a Google docstring."""

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        """A tool that the framework itself makes from a JSON Schema, to compare with."""
        raise NotImplementedError

    @abstractmethod
    def ask(self, agent: Any, query: str) -> Any:
        """The agent's answer, with no guard."""

    async def aask(self, agent: Any, query: str) -> Any:
        return await asyncio.to_thread(self.ask, agent, query)

    def aask_and_wait(self, agent: Any, query: str) -> Any:
        """`ask` for a framework that has no sync entry."""
        return asyncio.run_coroutine_threadsafe(self.aask(agent, query), _bare_loop()).result()

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """What lets the agent pause for approval: keywords for `build`, and keywords for the guard's `run`.

        Both are empty if the agent can always pause. `None` if the framework has no pause of its own.
        """
        return None

    def artifacts(self, native: Any) -> list[Any] | None:
        """What the framework's side channel holds in `RunResult.native`. `None` if it has no such channel."""
        return None

    def __repr__(self) -> str:
        return self.name


@cache
def _bare_loop() -> asyncio.AbstractEventLoop:
    """It lasts, since frameworks keep async connections from one agent to the next.

    It is not the guards' loop. The OpenAI client of a dropped agent is closed after the collector has freed
    its sockets, and so unregisters whichever request on this loop has been given their numbers since.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="portact-harness", daemon=True).start()
    return loop


def harnesses(*frameworks: str) -> list[Harness]:
    """The harnesses of the adapters with these names."""
    found = []
    for adapter in map(find_adapter, frameworks):
        try:
            found += adapter.harnesses()
        except ModuleNotFoundError as error:
            raise MissingExtra.naming(adapter.extra or "all", error) from error
    return found
