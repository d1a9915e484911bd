"""Advice that keeps a small model going: which call to make next.

Such a model heeds advice only from the user. It is sent once, as the model would take it for the task.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from portact.agents.lookups import lookups_for, lookups_from
from portact.calls.availability import is_available
from portact.calls.output import ActionOutput
from portact.calls.result_data import result_data
from portact.models.conversation import message
from portact.policies.grounded import InventedValue
from portact.text.mentions import leaves
from portact.tools.toolkit import Toolkit
from portact.types.messages import Message
from portact.types.records import ToolCall

_END_CHARS = 400
_ANNOUNCEMENT = re.compile(
    r"\b(?:let's|let me|I'll|I will|now,? I can|(?:I|we) need to) (?:now )?(?:call|use|run) "
    r"(?:the )?(?:function |tool )?[`\"']?(?P<name>[\w-]+)",
    re.IGNORECASE,
)


class _RefusedCall:
    """A call that `grounded` sent back, and what the model has looked up since."""

    def __init__(self, name: str, missing: Sequence[str]) -> None:
        self.name, self.missing = name, missing
        self.tried = {name}
        self._values: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, output: ActionOutput) -> None:
        """Take in the result of a look-up."""
        self.tried.add(output.action_name)
        for path, value in leaves(result_data(output.output_value)):
            if path and isinstance(path[-1], str) and value is not None:
                self._values[path[-1]].add(str(value))

    @property
    def found(self) -> set[str]:
        """The fields with exactly one value. Given two customers, the model should ask which is meant."""
        return {field for field, values in self._values.items() if len(values) == 1}


class Advisor:
    """The advice for the next request of one run."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._reminded: set[str] = set()
        self._refused: _RefusedCall | None = None
        self._pending: list[Message] = []

    def take(self) -> list[Message]:
        """The messages to send after the conversation, this once."""
        pending, self._pending = self._pending, []
        return pending

    def note_results(self, outputs: Sequence[ActionOutput]) -> None:
        """After a call with a made-up value, advise each look-up, and then that call again."""
        for output in outputs:
            if isinstance(output.error, InventedValue):
                self._refused = _RefusedCall(output.action_name, output.error.names)
        if lookups := lookups_for(outputs, self._actions):
            self._advise_lookups(lookups)
        elif self._refused is not None:
            self._follow_up(self._refused, outputs)

    def reminds(self, answer: str, calls: Iterable[ToolCall]) -> bool:
        """Whether the answer stops halfway by announcing a read-only call, which is then asked for once."""
        done = {call.name for call in calls if call.status == "ok"}
        for name in _ANNOUNCEMENT.findall(answer[-_END_CHARS:]) if done else ():
            if name in self._actions and name not in done | self._reminded and self._can_run(name):
                self._reminded.add(name)
                self._advise(answer, f"Call {name} now, as you said.")
                return True
        return False

    def _follow_up(self, refused: _RefusedCall, outputs: Sequence[ActionOutput]) -> None:
        """Left alone after a look-up, a small model makes up what the refused call would have returned."""
        if any(output.action_name == refused.name for output in outputs):
            self._refused = None
            return
        lookups_done = [output for output in outputs if output.ok and output.action_name not in refused.tried]
        if not lookups_done:
            return
        for output in lookups_done:
            refused.add(output)
        if refused.found.issuperset(refused.missing):
            self._refused = None
            if refused.name in self._actions and self._can_run(refused.name):
                name = self._actions[refused.name].tool_name
                self._advise("I have found that value.", f"Call {name} now, with the value that you found.")
        elif lookups := lookups_from(refused.found, refused.missing, self._actions, tried=refused.tried):
            self._advise_lookups(lookups)

    def _advise_lookups(self, lookups: str) -> None:
        self._advise("I need to look that value up.", f"Call {lookups} now, if it can find that value.")

    def _can_run(self, name: str) -> bool:
        return self._actions[name].read_only and is_available(self._actions[name])

    def _advise(self, said: str, advice: str) -> None:
        # The model speaks first, as Mistral refuses a user's message straight after a tool's.
        self._pending = [message("assistant", said), message("user", advice)]
