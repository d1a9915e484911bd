"""Advice that keeps a small model going: which call to make next.

Such a model heeds advice only from the user. It is sent once, as the model would take it for the task.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from portact.agents.lookups import lookups_for
from portact.calls.availability import is_available
from portact.calls.output import ActionOutput
from portact.models.conversation import message
from portact.tools.toolkit import Toolkit
from portact.types.messages import Message
from portact.types.records import ToolCall

_END_CHARS = 400
_ANNOUNCEMENT = re.compile(
    r"\b(?:let's|let me|I'll|I will|now,? I can|(?:I|we) need to) (?:now )?(?:call|use|run) "
    r"(?:the )?(?:function |tool )?[`\"']?(?P<name>[\w-]+)",
    re.IGNORECASE,
)


class Advisor:
    """The advice for the next request of one run."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._reminded: set[str] = set()
        self._pending: list[Message] = []

    def take(self) -> list[Message]:
        """The messages to send after the conversation, this once."""
        pending, self._pending = self._pending, []
        return pending

    def note_results(self, outputs: Iterable[ActionOutput]) -> None:
        """After a call with a made-up value, advise the actions that can look it up."""
        if lookups := lookups_for(outputs, self._actions):
            # Mistral refuses a user's message straight after a tool's.
            self._advise("I need to look that value up.", f"Call {lookups} now, if it can find that value.")

    def reminds(self, answer: str, calls: Iterable[ToolCall]) -> bool:
        """Whether the answer stops halfway by announcing a read-only call, which is then asked for once."""
        done = {call.name for call in calls if call.status == "ok"}
        for name in _ANNOUNCEMENT.findall(answer[-_END_CHARS:]) if done else ():
            if name in self._actions and name not in done | self._reminded and self._can_run(name):
                self._reminded.add(name)
                self._advise(answer, f"Call {name} now, as you said.")
                return True
        return False

    def _can_run(self, name: str) -> bool:
        return self._actions[name].read_only and is_available(self._actions[name])

    def _advise(self, said: str, advice: str) -> None:
        self._pending = [message("assistant", said), message("user", advice)]
