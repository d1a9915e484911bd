"""For frameworks that pause before a tool starts: whether a call will need a person."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from portact.core.call import Call
from portact.core.context import Origin
from portact.core.output import ActionOutput
from portact.core.waiting import AWAITING
from portact.policies.approval import Approval, ApprovalRequest

if TYPE_CHECKING:
    from portact.core.action import BaseAction


class _Listening(Origin):
    was_asked = False

    @property
    def can_ask(self) -> bool:
        return True

    def ask(self, request: ApprovalRequest) -> bool:
        self.was_asked = True
        return False


async def would_ask(action: BaseAction, payload: Any, origin: Origin) -> bool:
    """Whether an action with no approver would ask its framework about this call. The action does not run.

    Nobody is asked about a call whose arguments or predicate fail. The real call reports that.
    """
    listening = _Listening(origin.deps, origin.call_id)

    async def skip() -> ActionOutput:
        return ActionOutput(action.name, None)

    with suppress(Exception):
        await Approval(action, action._parameters)(Call(action, payload, listening, AWAITING), skip)
    return listening.was_asked
