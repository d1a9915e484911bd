"""What a type checker accepts as an agent.

Frameworks share no base class, and importing theirs would need them all installed. So an agent is told by
the member through which its framework runs it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol


class _Runs(Protocol):
    """portact's own agents, and those of most frameworks."""

    @property
    def run(self) -> Any: ...


class _Invokes(Protocol):
    """A LangGraph graph."""

    @property
    def invoke(self) -> Any: ...
    @property
    def stream(self) -> Any: ...


class _RunsAsync(Protocol):
    """An agent or a runner of Google's ADK."""

    @property
    def run_async(self) -> Any: ...


class _HasRootAgent(Protocol):
    """An app of Google's ADK."""

    @property
    def root_agent(self) -> Any: ...


class _HasTools(Protocol):
    """An agent that only a separate runner can start, as that of the OpenAI Agents SDK."""

    @property
    def tools(self) -> Any: ...


class _KicksOff(Protocol):
    """A CrewAI crew."""

    @property
    def kickoff(self) -> Any: ...


AgentLike = Callable[..., Any] | _Runs | _Invokes | _RunsAsync | _HasRootAgent | _HasTools | _KicksOff
"""A framework's agent, one of portact's, a function of the query, or an object with `run`."""
