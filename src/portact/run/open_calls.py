"""The tool calls of a run that have started and not yet ended.

A framework's driver reports a call, and the action behind the tool then runs with no link to that report.
`OpenCalls.claim` finds the report again, so that the call is recorded once, with what both of them know.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from portact.schema.names import tool_name
from portact.schema.payload import as_dict
from portact.stores.keys import call_key
from portact.types.records import ToolCall
from portact.types.replies import AskedCall


@dataclass
class OpenCall:
    """A call in progress: its record, and what is needed only until it ends.

    Attributes:
        keys: The call keys under which it was counted as a repeat.
        in_reply: A model's reply asked for it. Otherwise it came from code.
        is_nested: It belongs to an agent that runs inside another tool.
        may_pause: In a saved request, all that it is inside can start again after a pause.
        may_restart: Its action can start again after a call inside it has paused.
        is_claimed: An action is running for it.
        failure: How that action failed, if it did. Frameworks often pass a failure on as plain text.
        dispatcher: The action that it came through, such as `call_tool`, if any.
    """

    record: ToolCall
    keys: list[str] = field(default_factory=list)
    in_reply: bool = True
    is_nested: bool = False
    may_pause: bool = False
    may_restart: bool = False
    is_claimed: bool = False
    failure: Literal["failed", "unknown", "paused"] | None = None
    dispatcher: Any = None

    def has_name(self, name: str) -> bool:
        """Whether this is the name of its tool, or of the dispatcher that it came through."""
        return name == self.record.name or (self.record.via is not None and name == self.record.via[0])


enclosing_call: ContextVar[OpenCall | None] = ContextVar("portact_enclosing_call", default=None)
"""The call of an action that the calling code is inside, if any."""


class OpenCalls:
    """The open calls of one run. The run holds its lock while it uses them."""

    def __init__(self) -> None:
        self._by_record: dict[int, OpenCall] = {}
        self._by_id: dict[str, OpenCall] = {}
        self._asked: dict[str, tuple[str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_record)

    @property
    def has_action(self) -> bool:
        """Whether any of these calls has reached an action."""
        return any(call.record.is_action for call in self._by_record.values())

    def enclosing(self) -> OpenCall | None:
        """The one among these calls whose action the calling code is inside, if any."""
        call = enclosing_call.get()
        return call if call is not None and id(call.record) in self._by_record else None

    @property
    def expects_any(self) -> bool:
        """Whether the latest reply asked for a call that has not started."""
        return bool(self._asked)

    def expect(self, calls: Sequence[AskedCall], keys: Sequence[str]) -> None:
        """Note the calls of a reply. Some frameworks do not pass their ids on to the tools."""
        self._asked = {call.id: (call.name, key) for call, key in zip(calls, keys, strict=True) if call.id}

    def choose_id(self, name: str, key: str | None, given: str | None) -> str:
        """The id for a call: the one given, or that of the same call in the reply, or a new one."""
        if not given:
            given = next((id for id, asked in self._asked.items() if asked == (name, key)), None)
        if not given:
            given = next((id for id, asked in self._asked.items() if asked[0] == name), None)
        self._asked.pop(given or "", None)
        return given or os.urandom(16).hex()

    def add(self, call: OpenCall) -> None:
        """Note that a call has started."""
        self._by_record[id(call.record)] = self._by_id[call.record.id] = call

    def remove(self, record: ToolCall) -> OpenCall:
        """Note that a call has ended, and return what was known of it."""
        call = self._by_record.pop(id(record), None) or OpenCall(record)
        if self._by_id.get(record.id) is call:
            del self._by_id[record.id]
        return call

    def claim(self, name: str, call_id: str | None, payload: Any) -> OpenCall | None:
        """The reported call that an action is running for: by its id, or else by its name and arguments."""
        call = self._by_id.get(call_id or "")
        if call is None or call.is_claimed:
            call = self._find(tool_name(name), payload)
        if call is not None:
            call.is_claimed = True
        return call

    def _find(self, name: str, payload: Any) -> OpenCall | None:
        named = [call for call in self._by_record.values() if call.has_name(name) and not call.is_claimed]
        if len(named) < 2:
            return next(iter(named), None)
        key = call_key(name, as_dict(payload))
        return next((call for call in named if call.keys and call.keys[0].startswith(key)), named[0])
