"""What an action may know of its caller."""

from __future__ import annotations

from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Union, get_args, get_origin

from typing_extensions import TypeVar

from portact.core.run import active_run

if TYPE_CHECKING:
    from portact.core.action import BaseAction
    from portact.policies.approval import ApprovalRequest

Deps = TypeVar("Deps", default=Any)


class ActionContext(Generic[Deps]):
    """Annotate a parameter with this to have it filled in. The model neither sees it nor can supply it.

    Attributes:
        deps: The caller's own object: `run(..., deps=)`, LangGraph's runtime context, or Pydantic AI's deps.
        call_id: The model's id for the call, or a fresh one where the framework gives none.
    """

    __slots__ = ("_call_id", "deps")

    def __init__(self, deps: Any = None, call_id: str | None = None) -> None:
        self.deps: Deps = deps
        self._call_id = call_id

    @property
    def call_id(self) -> str:
        if self._call_id is None:
            from uuid import uuid4

            self._call_id = uuid4().hex
        return self._call_id

    @property
    def time_left(self) -> float | None:
        """Seconds to the action's `timeout` or the run's deadline, whichever is nearer."""
        return None if (run := active_run()) is None else run.time_left

    def __repr__(self) -> str:
        return f"ActionContext(call_id={self.call_id!r})"


def is_context(annotation: Any) -> bool:
    """Also for `ActionContext[Deps]`, and for `ActionContext | None`, which suits direct calls."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return any(map(is_context, arguments[:1] if origin is Annotated else arguments))
    return (origin or annotation) is ActionContext


class Origin:
    """What a framework knows of a call. An adapter subclasses it if the framework can pause for a person."""

    def __init__(self, deps: Any = None, call_id: str | None = None) -> None:
        self.deps = deps
        self.call_id = call_id

    @property
    def can_ask(self) -> bool:
        return False

    def ask(self, request: ApprovalRequest) -> Any:
        """A person's answer, as an approver would give it. Until it comes, raise the framework's pause."""
        raise NotImplementedError

    def replayed(self, action: BaseAction) -> list[tuple[str | None, BaseAction]]:
        """The id and action of each call that a pause in `action` would start again, if it is not alone."""
        return []


DIRECT = Origin()
