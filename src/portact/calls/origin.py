"""`Origin`: what a framework knows of a call, and its way to ask a person for approval."""

from __future__ import annotations

import json
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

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


class Origin:
    """Where a call comes from: the caller's `deps`, and the model's id for the call.

    An adapter subclasses it if its framework can pause for a person.
    """

    def __init__(self, deps: Any = None, call_id: str | None = None) -> None:
        self.deps = deps
        self.call_id = call_id

    @property
    def can_ask(self) -> bool:
        """Whether the framework can pause this call to ask a person."""
        return False

    def ask(self, request: ApprovalRequest) -> Any:
        """Return a person's answer, as an approver would. Until there is one, raise the framework's pause."""
        raise NotImplementedError

    def replayed(self, action: Any) -> list[tuple[str | None, Any]]:
        """The id and action of each call that a pause in `action` would start again, if it is not alone."""
        return []


DIRECT = Origin()
"""The origin of a call that comes from no framework."""
