"""How a block's model requests and tool calls reach its tape, and those of other threads and tasks do not."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from portact.calls.call import Call, Proceed
from portact.calls.observers import Observer
from portact.calls.origin import call_label
from portact.calls.output import FailedOutput, RenderedOutput, fields_of
from portact.concurrency.waiting import AWAITING, BLOCKING, complete
from portact.errors import ActionError, UnsupportedVersion
from portact.frameworks import all_adapters, is_control_flow
from portact.policies.approval import request_for
from portact.run.observers import observers
from portact.schema.payload import as_dict
from portact.stores.references import HANDLE
from portact.testing.recording import clients
from portact.testing.recording.handles import revive
from portact.testing.recording.tape import Tape, as_work, current
from portact.testing.recording.values import as_json

if TYPE_CHECKING:
    from portact.calls.output import ActionOutput
    from portact.run.run import Run
    from portact.testing.recording.file import Entry
    from portact.types.records import Step, ToolCall
    from portact.types.results import RunResult


@contextmanager
def using(tape: Tape) -> Iterator[None]:
    with _hooks.installed():
        token = current.set(tape)
        try:
            yield
        finally:
            current.reset(token)


class _Hooks(Observer):
    """In place while any tape is in use."""

    def __init__(self) -> None:
        self.policies = (_action,)
        self._lock = threading.RLock()
        self._users = 0
        self._undo = ExitStack()
        self._diverted: set[object] = set()
        self._unsupported: dict[str, UnsupportedVersion] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._install()
        try:
            self.divert_loaded()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._diverted.clear()
                    self._unsupported.clear()

    def divert_loaded(self) -> None:
        """Done again before each request, since a framework may be imported inside the block."""
        with self._lock:
            if not self._users:
                return
            for library in filter(sys.modules.get, clients.OTHERS.keys() - self._diverted):
                self._diverted.add(library)
                self._undo.enter_context(clients.reported(library))
            for adapter in all_adapters():
                if adapter not in self._diverted and sys.modules.keys() & adapter.packages:
                    self._diverted.add(adapter)
                    try:
                        self._undo.enter_context(adapter.divert(_detour))
                    except UnsupportedVersion as error:  # It matters only if the block uses this framework.
                        self._unsupported |= dict.fromkeys(adapter.packages, error)

    def before_http_request(self) -> None:
        """Fail a block whose model request comes from a framework whose tools cannot be intercepted."""
        self.divert_loaded()
        if not self._unsupported or (tape := current.get()) is None:
            return
        callers = {f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_stack(None)}
        for package, error in self._unsupported.items():
            if any(module.startswith(f"{package}.") for module in callers):
                tape.fail(str(error))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await (current.get() or Tape()).agent(run, proceed)

    def request(self, step: Step, prompt: Any) -> None:
        if (tape := current.get()) is not None:
            self.divert_loaded()
            tape.notice("steps", step)

    def tool(self, call: ToolCall) -> None:
        if (tape := current.get()) is not None:
            tape.notice("calls", call)

    def _install(self) -> None:
        observers.append(self)
        self._undo.callback(observers.remove, self)
        self._undo.enter_context(clients.intercepted(self.before_http_request))


def _detour(
    name: str, arguments: Any, work: Callable[[], Any], *, is_async: bool = False, call_id: str | None = None
) -> Any:
    if (tape := current.get()) is None:
        return work()
    asked = _asked(name, arguments, call_id)
    if is_async:
        return tape.tool(asked, work, AWAITING)
    return complete(tape.tool(asked, as_work(work), BLOCKING))


class AwaitsApproval(Exception):
    """Recorded in place of a framework's pause, which is more than its exception. A replay asks again."""


async def _action(call: Call, proceed: Proceed) -> ActionOutput:
    """Outside every other policy, so a replay asks no approver, waits for no limit and reads no store."""
    if (tape := current.get()) is None:
        return await proceed()

    async def work() -> Entry:
        try:
            output = call.output(await proceed())
        except Exception as error:
            if call.refusal is not None and call.action.approver is None and is_control_flow(error):
                raise AwaitsApproval from error
            raise
        fields = fields_of(output)
        if not output.ok:
            fields["unknown"] = output.is_unknown
        # The text is kept, as another process would not write the same: a handle, or a set in its order.
        is_rendered = output.ok and output.text is not output.output_value
        return fields | {"text": output.text} if is_rendered else fields

    asked = _asked(call.action.tool_name, as_dict(call.payload), call.origin.call_id)
    try:
        fields = await tape.tool(asked, work, call.wait)
    except AwaitsApproval as waiting:
        raise waiting.__cause__ or _ask_again(call) from None
    text = fields.pop("text", None)
    output = _recorded_output(text, fields)
    for handle in HANDLE.findall(text or "")[-1:]:
        revive(handle, output.output_value)
    if output.ok and output.artifact:
        tape.notice("artifacts", output.output_value)
    return output


def _recorded_output(text: str | None, fields: Entry) -> ActionOutput:
    is_unknown = fields.pop("unknown", None)
    if is_unknown is None:  # Before this field existed, a recording said so only in the failure's text.
        is_unknown = fields["grade"] <= 0 and "Its outcome is unknown" in str(fields["output_value"])
    if is_unknown:
        return FailedOutput(fields["action_name"], fields["output_value"], fields["note"], is_unknown=True)
    return RenderedOutput(text, **fields)


def _ask_again(call: Call) -> Exception:
    """Raises the framework's pause. If there is none now, the call fails, and so the replay departs."""
    if call.origin.can_ask:
        call.origin.ask(request_for(call))
    return ActionError(f"In the recording {call.action.name} waits for a person, but now nothing pauses.")


def _asked(name: str, arguments: Any, call_id: str | None) -> Entry:
    return {"name": name, "arguments": as_json(arguments), "call": call_label.get() or call_id}


_hooks = _Hooks()
