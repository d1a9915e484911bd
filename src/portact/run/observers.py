"""Observers: how tracing and recording see every agent, model request and tool call of the process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from portact.events import Event
from portact.types.records import Step, ToolCall
from portact.types.replies import Reply

OnEnd = Callable[[Reply | None], object]
"""Called once, when a request or a tool call ends or its run does. A request's reply is passed, if any."""

Listener = Callable[[Event], None]


class RunObserver:
    """Is told of the requests and tool calls of every run.

    `portact.calls.observers.Observer` extends it with hooks around agents and actions.
    """

    def request(self, step: Step, prompt: Any) -> OnEnd | None:
        """A model request is about to be sent."""
        return None

    def tool(self, call: ToolCall) -> OnEnd | None:
        """A tool call was reported, by a driver or by the action itself."""
        return None


observers: list[Any] = []
"""The installed observers. While there are none, observing costs one check."""
