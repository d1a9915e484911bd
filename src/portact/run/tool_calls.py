"""`ToolCallTracker`: the part of a run that lists its tool calls, counts them, and detects loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from portact import events
from portact.frameworks import is_pause
from portact.run.budget import Limits
from portact.run.callers import Caller
from portact.run.node import RunNode
from portact.run.observers import OnEnd, observers
from portact.run.open_calls import OpenCall, OpenCalls
from portact.run.reports import ToolReport
from portact.schema.payload import as_dict
from portact.stores.keys import call_key, short_hash
from portact.stores.references import HANDLE
from portact.text.rendering import render
from portact.types.records import FailureText, Step, ToolCall, UnknownOutcomeText
from portact.types.replies import AskedCall, Reply

Dispatch = Callable[[str, Any], tuple[str, Any] | None]
"""Takes a tool's name and arguments. If that tool is a dispatcher, gives those of the inner call."""


class ToolCallTracker(RunNode):
    """The reporting of tool calls. `Run` adds that of model requests.

    Args:
        dispatch: By it, a call of `call_tool` is listed and counted as the call that it stands for.
    """

    def __init__(self, limits: Limits, *, dispatch: Dispatch | None = None, **settings: Any) -> None:
        super().__init__(limits, **settings)
        self._dispatch: Dispatch | None = dispatch
        if dispatch is None and self.parent is not None:  # A plan has a run of its own, inside its agent's.
            self._dispatch = self.parent._dispatch
        self._open_calls = OpenCalls()
        self._on_end: dict[int, list[OnEnd | None]] = {}
        self._last_step: Step | None = None
        self._nested_steps: set[int | None] = set()
        self._counted_this_turn: set[str] = set()

    @property
    def turn(self) -> int | None:
        """The index of the step whose tool calls are being made. `None` before the first reply."""
        return None if self._last_step is None else self._last_step.index

    def tool_call(
        self,
        name: str,
        arguments: Any,
        *,
        call_id: str | None = None,
        in_reply: bool = True,
        is_nested: bool = False,
    ) -> ToolReport:
        """Check the limits, and report a tool call. Use it in a `with` block, and call its `result`.

        Args:
            call_id: The model's id for the call, if the framework tells it.
            in_reply: False for a call that no reply listed, such as one from code that a model wrote.
            is_nested: True for a call from the code of an agent inside a tool, which no reply lists.
        """
        call = self._start_call(name, arguments, call_id, in_reply=in_reply, is_nested=is_nested).record
        return ToolReport(call, self.after_tool, self.tool_raised, self.pause_tool)

    def restart_call(self, earlier: ToolCall) -> ToolReport:
        """Report again a call that an earlier worker left unfinished. It keeps its id, step and path."""
        self._count_call(earlier.name, None)
        record = ToolCall(name=earlier.name, arguments=earlier.arguments, id=earlier.id, step=earlier.step)
        record.depth, record.path, record.via = self.depth, earlier.path, earlier.via
        self._add_call(OpenCall(record, may_pause=True))
        return ToolReport(record, self.after_tool, self.tool_raised, self.pause_tool)

    def on_progress(
        self, call: ToolCall, message: str, done: float | None = None, total: float | None = None
    ) -> None:
        """Tell the listeners how far a running tool is."""
        if not self.abandoned:
            self.emit(events.ToolProgress, call, message, done, total)

    def check_calls(self, names: Sequence[str]) -> None:
        """Stop the run unless its limits allow a call of each of these tools."""
        with self._lock:
            self._enforce(lambda budget: budget.check_calls(names))

    def before_tool(self, name: str, arguments: Any, *, in_reply: bool = True) -> ToolCall:
        """The start of `tool_call`."""
        return self._start_call(name, arguments, None, in_reply=in_reply).record

    def after_tool(self, call: ToolCall, result: Any, *, failed: bool = False) -> None:
        """The end of `tool_call`, for a tool that returned."""
        with self._lock:
            opened = self._open_calls.remove(call)
        if opened.failure == "paused":
            self.pause_tool(call)
            return
        call.result = result
        if opened.failure is not None:
            call.status = opened.failure
        elif isinstance(result, UnknownOutcomeText):
            call.status = "unknown"
        else:
            call.status = "failed" if failed or isinstance(result, FailureText) else "ok"
        if opened.keys and self._detects_loops():
            self._note_result(opened.keys, result)
        self._end_call(call)

    def tool_raised(self, call: ToolCall, error: Exception) -> None:
        """The end of `tool_call`, for a tool that raised. The error may be a pause, or a guardrail's."""
        if is_pause(error):
            self.pause_tool(call)
            return
        self.after_tool(call, error, failed=True)
        if self.is_blocked_by(error):  # Many frameworks would hand it to the model, and go on.
            self.refuse("blocked", error)

    def pause_tool(self, call: ToolCall) -> None:
        """The end of `tool_call`, for a call that waits for a person. It will be counted when it restarts."""
        call.status = "paused"
        with self._lock:
            self._open_calls.remove(call)
            for run in self.lineage():
                run._state.budget.count_call(call.name, -1)
        self._end_call(call)

    def claim_call(self, name: str, call_id: str | None, payload: Any) -> OpenCall | None:
        """Find the call that the driver has reported for an action which is starting."""
        if not self.reports_tools:
            return None
        with self._lock:
            return self._open_calls.claim(name, call_id, payload)

    def correct_call(self, call: OpenCall, name: str, arguments: Any, *, is_dispatched: bool) -> None:
        """List and count a reported call as one of the action `name`, which it has now reached.

        That changes something only if the driver did not know the dispatcher, or a hook has changed the call.
        """
        record = call.record
        if record.name == name:
            return
        with self._lock:
            for run in self.lineage():
                run._state.budget.count_call(record.name, -1)
            record.via = (record.via or (record.name, record.arguments)) if is_dispatched else None
            record.name, record.arguments = name, as_dict(arguments)
            try:
                self._count_call(name, None)
            except BaseException:
                record.status = "failed"  # It will not run, so its outcome is known.
                raise

    def before_action(self, name: str, arguments: Any) -> ToolCall | None:
        """Report an action's call, unless the driver has."""
        if (claimed := self.claim_call(name, None, arguments)) is not None:
            claimed.is_claimed = False
            return None
        return self.start_action(
            name, arguments, None, partial(call_key, name, arguments), self.caller
        ).record

    def start_action(
        self, name: str, arguments: Any, call_id: str | None, get_key: Callable[[], str], caller: Caller
    ) -> OpenCall:
        """Report an action that no driver has. Inside another tool it is listed, and not counted."""
        self.check()
        needs_key = self._detects_loops() or self._journal is not None
        key = self._repeat_key(get_key(), caller) if needs_key else None
        if not self.reports_tools:
            self._count_call(name, key)
        call = self._list_call(name, arguments, call_id, key, in_reply=self.reports_tools, by_driver=False)
        call.is_claimed = True
        return call

    def count_as(self, call: OpenCall, get_key: Callable[[], str], caller: Caller) -> None:
        """Count a reported call under its action's key too, which sees through more ways to spell it."""
        self.check()
        if not self._detects_loops():
            return
        key = self._repeat_key(get_key(), caller)
        with self._lock:
            if key in call.keys:
                return
            call.keys.append(key)
            if not call.in_reply:
                self._count_repeat(call.record.name, key)
            elif self._counted_this_turn:  # A plan's calls come from no turn, and a plan cannot loop.
                self._count_once_per_turn(call.record.name, key)

    def _is_in_tool(self) -> bool:
        return bool(self._open_calls)

    def _position(self) -> tuple[str, bool]:
        if (outer := self._open_calls.enclosing()) is not None:
            return outer.record.path, outer.may_pause and outer.may_restart
        # Any other open call is a framework's own tool, which may not be safe to start again.
        return self._path, self._may_pause and not (self.reports_tools and self._open_calls)

    def _inner_call(self, name: str, arguments: Any) -> tuple[str, Any] | None:
        return None if self._dispatch is None else self._dispatch(name, arguments)

    def _check_turn(self, reply: Reply, calls: Sequence[tuple[str, Any]]) -> None:
        """A turn that would pass a limit runs none of its calls. `calls` are its names and arguments."""
        asked, keys = [], []
        for call, written in zip(reply.calls, calls, strict=True):
            name, arguments = self._inner_call(*written) or written
            asked.append(AskedCall(name, arguments, call.is_tool, id=call.id))
            keys.append(self._repeat_key(call_key(name, arguments)))
        tools = [(call.name, key) for call, key in zip(asked, keys, strict=True) if call.is_tool]
        with self._lock:
            self.check_calls([name for name, _ in tools])
            if reply.truncated:
                self.refuse("truncated", "the model's reply was cut off in its tool calls")
            self._open_calls.expect(asked, keys)
            self._counted_this_turn = set()
            for name, key in tools:
                self._count_once_per_turn(name, key)

    def _count_once_per_turn(self, name: str, key: str) -> None:
        """Equal calls in one turn count once, as none of them has seen another's result."""
        if key not in self._counted_this_turn:
            self._counted_this_turn.add(key)
            self._count_repeat(name, key)

    def _count_repeat(self, name: str, key: str) -> None:
        for run in self.same_depth_runs():
            if breach := run._state.budget.count_repeat(name, key):
                run.refuse(*breach)

    def _repeat_key(self, key: str, caller: Caller | None = None) -> str:
        """The same call for another caller is no repeat."""
        caller = caller or self.caller
        return key if caller is self.lineage()[-1].caller else f"{key}:{caller.key}"

    def _note_result(self, keys: list[str], result: Any) -> None:
        text = HANDLE.sub("", render(result))  # A fresh handle for the same value is no change.
        fingerprint = sha256(text.encode()).hexdigest()[:16]
        with self._lock:
            for run in self.same_depth_runs():
                run._state.budget.note_result(keys, fingerprint)

    def _detects_loops(self) -> bool:
        """If not, no key is needed, and a large value that only passes through a plan is never read."""
        return any(run.limits.max_repeats is not None for run in self.same_depth_runs())

    def _start_call(
        self, name: str, arguments: Any, call_id: str | None, *, in_reply: bool, is_nested: bool = False
    ) -> OpenCall:
        key = via = None
        if (inner := self._inner_call(name, arguments)) is not None:
            via, (name, arguments) = (name, arguments), inner
        if self._detects_loops() or self._open_calls.expects_any:
            key = self._repeat_key(call_key(name, as_dict(arguments)))
        self._count_call(name, None if in_reply else key)  # A reply's calls were counted as repeats with it.
        return self._list_call(
            name, arguments, call_id, key, in_reply=in_reply, by_driver=True, is_nested=is_nested, via=via
        )

    def _count_call(self, name: str, repeat_key: str | None) -> None:
        with self._lock:
            self.check_calls([name])
            if repeat_key is not None:
                self._count_repeat(name, repeat_key)
            for run in self.lineage():
                run._state.budget.count_call(name)

    def _list_call(
        self,
        name: str,
        arguments: Any,
        id: str | None,
        key: str | None,
        *,
        in_reply: bool,
        by_driver: bool,
        is_nested: bool = False,
        via: tuple[str, Any] | None = None,
    ) -> OpenCall:
        with self._lock:
            step = next((run.turn for run in self.lineage() if run.turn is not None), None)
            id = self._open_calls.choose_id(name, key, id)
            record = ToolCall(name=name, arguments=arguments, id=id, step=step, via=via)
            call = OpenCall(
                record,
                [key] if key else [],
                in_reply=in_reply,
                is_nested=is_nested or step in self._nested_steps,
            )
            self._place(call, by_driver=by_driver)
        return self._add_call(call)

    def _place(self, call: OpenCall, *, by_driver: bool) -> None:
        """Give a call its depth and, in a saved request, its path."""
        record, outer = call.record, self._open_calls.enclosing()
        if outer is not None:
            record.depth = outer.record.depth + 1
        else:
            is_in_native_tool = not by_driver and self.reports_tools and bool(self._open_calls)
            record.depth = self.depth + (call.is_nested or is_in_native_tool)
        if self._journal is None:
            return
        is_own = by_driver and outer is None
        path, call.may_pause = (self._path, self._may_pause) if is_own else self._position()
        if is_own and self.can_continue and not call.is_nested:
            label = f"#{record.step}:{quote(record.id, safe='')}"
        else:  # The call will be made afresh, under another id.
            key = call.keys[0] if call.keys else call_key(record.name, as_dict(record.arguments))
            label = short_hash(key, 12)
        record.path = self._journal.unique_path(path + label)

    def _add_call(self, call: OpenCall) -> OpenCall:
        record = call.record
        with self._lock:
            self._open_calls.add(call)
            for run in self.lineage():
                run._state.tool_calls.append(record)
        if observers:
            self._on_end[id(record)] = [observer.tool(record) for observer in observers]
        self.emit(events.ToolStarted, record)
        return call

    def _end_call(self, call: ToolCall) -> None:
        self._tell_observers(id(call))
        self.emit(events.ToolEnded, call)

    def _tell_observers(self, key: int, reply: Reply | None = None) -> None:
        for on_end in filter(None, self._on_end.pop(key, ())):
            on_end(reply)
