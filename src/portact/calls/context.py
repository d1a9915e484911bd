"""`ActionContext`: what an action may know of its caller."""

from __future__ import annotations

from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Generic, Union, get_args, get_origin

from typing_extensions import TypeVar

from portact.concurrency.cancel_scope import time_left

Deps = TypeVar("Deps", default=Any)

OnProgress = Callable[[str, float | None, float | None], object]


CONTEXT_KEYWORD = "<context>"
"""The keyword by which an imported tool or an API's operation gets its context. No parameter has it."""


class ActionContext(Generic[Deps]):
    """What an action knows of its caller.

    Annotate a parameter with it to have that filled in. The model neither sees the parameter nor can set it.

    Attributes:
        deps: The caller's own object: `run(..., deps=)`, LangGraph's runtime context, or Pydantic AI's deps.
    """

    __slots__ = ("_call_id", "_on_progress", "deps")

    def __init__(
        self, deps: Any = None, call_id: str | None = None, *, on_progress: OnProgress | None = None
    ) -> None:
        self.deps: Deps = deps
        self._call_id = call_id
        self._on_progress = on_progress

    @property
    def call_id(self) -> str:
        """The model's id for the call, or a fresh one where the framework gives none."""
        if self._call_id is None:
            from uuid import uuid4

            self._call_id = uuid4().hex
        return self._call_id

    @property
    def time_left(self) -> float | None:
        """Seconds to the action's `timeout` or the run's deadline, whichever is nearer."""
        return time_left()

    @property
    def wants_progress(self) -> bool:
        """Whether `progress` may reach anyone. If not, an action can skip the work of measuring it."""
        return self._on_progress is not None

    def progress(self, message: str, done: float | None = None, total: float | None = None) -> None:
        """Say how far the call is. A guard gives a `ToolProgress` event, and an MCP server tells its client.

        It never blocks or fails, so sync and async actions call it alike. The model is not told.
        """
        if self._on_progress is not None:
            self._on_progress(str(message), done, total)

    def __repr__(self) -> str:
        return f"ActionContext(call_id={self.call_id!r})"


def is_context(annotation: Any) -> bool:
    """Whether `annotation` is `ActionContext`, `ActionContext[Deps]`, or a union with one of them."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return any(map(is_context, arguments[:1] if origin is Annotated else arguments))
    return (origin or annotation) is ActionContext
