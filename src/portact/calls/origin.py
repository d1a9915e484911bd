"""`Origin`: what a framework knows of a call, and its way to ask a person for approval."""

from __future__ import annotations

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from portact.calls.output import ActionOutput
from portact.text.rendering import render

call_label: ContextVar[str | None] = ContextVar("portact_call_label", default=None)
"""Tells a recording which of several parallel calls with equal arguments this is, if no `Origin` does."""


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that waits for a person. Its arguments are valid, and are what the action will get."""

    action: str
    arguments: dict[str, Any]
    call_id: str
    deps: Any = field(default=None, repr=False)

    def as_json(self) -> dict[str, Any]:
        """The request as plain data, without `deps`."""
        arguments = json.loads(render(self.arguments))
        return {"action": self.action, "arguments": arguments, "call_id": self.call_id}


@dataclass(frozen=True)
class SavedAnswer:
    """A person's answer, with the question that it was given for. `Origin.ask` may return one.

    If that question was about other arguments, the answer is dropped, and `ask` is called again.

    Attributes:
        question: `ApprovalRequest.as_json()` of what was shown. `None` if the answer was for nothing shown.
        answer: What an approver would return.
        is_edited: The person changed the arguments, and the framework has already applied the changes.
        result: What the call gave, if it has already ended on this answer. It does not run again.
    """

    question: Any
    answer: Any
    is_edited: bool = False
    result: ActionOutput | None = None


class Origin:
    """Where a call comes from: the caller's `deps`, and the model's id for the call.

    An adapter subclasses it if its framework can pause for a person.

    Attributes:
        rounds_numbers: The framework parses the model's JSON itself, with a float for each fraction.
        arguments_text: The JSON that it parsed, if it still has that. A decimal gets its digits from there.
    """

    rounds_numbers = False
    arguments_text: str | None = None

    def __init__(self, deps: Any = None, call_id: str | None = None) -> None:
        self.deps = deps
        self.call_id = call_id

    @property
    def can_ask(self) -> bool:
        """Whether the framework can pause this call to ask a person."""
        return False

    async def before_asking(self) -> None:
        """Read whatever `ask` needs from the framework's storage. For a sync call it must not suspend."""

    def ask(self, request: ApprovalRequest) -> Any:
        """Return a person's answer, as an approver would. Until there is one, raise the framework's pause.

        Under a guard, portact checks that an answer is for the call that was shown. To have that checked
        with no guard as well, save `request.as_json()` with the pause, and return a `SavedAnswer`.
        """
        raise NotImplementedError

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        """Pass an action's progress on to the framework, if it has a way. This must not block or raise."""

    def replayed(self, action: Any) -> list[tuple[str | None, Any]]:
        """The id and action of each call that a pause in `action` would start again, if it is not alone."""
        return []


DIRECT = Origin()
"""The origin of a call that comes from no framework."""
