"""The hooks that send a block's model requests and tool calls to its session, and no other thread's."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from portact.calls.call import Call, Proceed
from portact.calls.observers import Observer
from portact.calls.origin import call_label
from portact.calls.output import ControlOutput, FailedOutput, RenderedOutput, fields_of
from portact.calls.spec import ActionSpec
from portact.concurrency.waiting import AWAITING, BLOCKING, complete
from portact.errors import ActionError, UnsupportedVersion
from portact.frameworks import all_adapters, is_control_flow
from portact.policies.approval import request_for
from portact.run.observers import observers
from portact.schema.payload import as_dict
from portact.stores.references import HANDLE
from portact.testing.recording import clients, sdks
from portact.testing.recording.matching import restore_handle
from portact.testing.recording.player import Player
from portact.testing.recording.session import Session, as_work, current_session
from portact.testing.recording.values import as_json

if TYPE_CHECKING:
    from portact.calls.output import ActionOutput
    from portact.run.run import Run
    from portact.testing.recording.file import Entry
    from portact.types.records import Step, ToolCall
    from portact.types.results import RunResult


@contextmanager
def use_session(session: Session) -> Iterator[None]:
    """Make `session` the current one for a block, with the hooks installed."""
    with _hooks.installed():
        token = current_session.set(session)
        try:
            yield
        finally:
            current_session.reset(token)


class _Hooks(Observer):
    """The observer and the patches, which are installed while any session is in use."""

    def __init__(self) -> None:
        self.policies = (_record_or_replay,)
        self._lock = threading.RLock()
        self._users = 0
        self._undo = ExitStack()
        self._intercepted: set[object] = set()
        self._unsupported: dict[str, UnsupportedVersion] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Keep the hooks installed for a block. The last block to end removes them."""
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._install()
        try:
            self.intercept_loaded()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._intercepted.clear()
                    self._unsupported.clear()

    def intercept_loaded(self) -> None:
        """Patch the frameworks and HTTP libraries that are loaded. One may be imported inside the block."""
        with self._lock:
            if not self._users:
                return
            for library in filter(sys.modules.get, clients.UNSUPPORTED.keys() - self._intercepted):
                self._intercepted.add(library)
                self._undo.enter_context(clients.reported(library))
            for name in filter(sys.modules.get, sdks.PATCHES.keys() - self._intercepted):
                self._intercepted.add(name)
                self._undo.enter_context(sdks.PATCHES[name](sys.modules[name], self.before_http_request))
            for adapter in all_adapters():
                if adapter not in self._intercepted and sys.modules.keys() & adapter.packages:
                    self._intercepted.add(adapter)
                    try:
                        self._undo.enter_context(adapter.divert(_intercept_tool))
                    except UnsupportedVersion as error:  # It matters only if the block uses this framework.
                        self._unsupported |= dict.fromkeys(adapter.packages, error)

    def before_http_request(self) -> None:
        """Fail a block whose model request comes from a framework whose tools cannot be intercepted."""
        self.intercept_loaded()
        if not self._unsupported or (session := current_session.get()) is None:
            return
        callers = {f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_stack(None)}
        for package, error in self._unsupported.items():
            if any(module.startswith(f"{package}.") for module in callers):
                session.fail(str(error))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await (current_session.get() or Session()).agent(run, proceed)

    def substitute(self, action: ActionSpec, payload: Any) -> ActionSpec:
        """For a replayed call with masked arguments, a copy of the action that does not validate them.

        They were valid when they were recorded, but a mask need not fit a parameter's pattern or range.
        """
        session = current_session.get()
        if not isinstance(session, Player):
            return action
        if not session.replays_masked(_call_entry(action.tool_name, as_dict(payload), None)):
            return action
        lenient = copy(action)
        definition = lenient._define()
        definition.bind = partial(_bind_if_valid, definition.bind)
        return lenient

    def request(self, step: Step, prompt: Any) -> None:
        if (session := current_session.get()) is not None:
            self.intercept_loaded()
            session.add_to_run("steps", step)

    def tool(self, call: ToolCall) -> None:
        if (session := current_session.get()) is not None:
            session.add_to_run("calls", call)

    def _install(self) -> None:
        observers.append(self)
        self._undo.callback(observers.remove, self)
        self._undo.enter_context(clients.intercepted(self.before_http_request))


def _intercept_tool(
    name: str, arguments: Any, work: Callable[[], Any], *, is_async: bool = False, call_id: str | None = None
) -> Any:
    """The `ToolInterceptor` that adapters are given for their framework's own tools."""
    if (session := current_session.get()) is None:
        return work()
    call = _call_entry(name, arguments, call_id)
    if is_async:
        return session.tool(call, work, AWAITING)
    return complete(session.tool(call, as_work(work), BLOCKING))


def _bind_if_valid(bind: Callable[..., dict[str, Any]], payload: Any, scope: Any = None) -> dict[str, Any]:
    try:
        return bind(payload, scope)
    except ActionError:
        return dict(as_dict(payload))


class AwaitsApproval(Exception):
    """Recorded in place of a framework's pause, which cannot be rebuilt. A replay pauses again."""


async def _record_or_replay(call: Call, proceed: Proceed) -> ActionOutput:
    """The outermost policy. A replay therefore asks no approver, waits for no limit and reads no store."""
    if (session := current_session.get()) is None:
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
        if output.control is not None:
            fields["control"] = output.control
        # The text is kept, as another process would not write the same: a handle, or a set in its order.
        is_rendered = output.ok and output.text is not output.output_value
        return fields | {"text": output.text} if is_rendered else fields

    entry = _call_entry(call.action.tool_name, as_dict(call.payload), call.origin.call_id)
    try:
        fields = await session.tool(entry, work, call.wait)
    except AwaitsApproval as waiting:
        raise waiting.__cause__ or _ask_again(call) from None
    text, control = fields.pop("text", None), fields.pop("control", None)
    output = _recorded_output(text, fields)
    for handle in HANDLE.findall(text or "")[-1:]:
        restore_handle(handle, output.output_value)
    if output.ok and output.artifact:
        session.add_to_run("artifacts", output.output_value)
    return output if control is None else ControlOutput(control, output)


def _recorded_output(text: str | None, fields: Entry) -> ActionOutput:
    is_unknown = fields.pop("unknown", None)
    if is_unknown is None:  # Before this field existed, a recording said so only in the failure's text.
        is_unknown = fields["grade"] <= 0 and "Its outcome is unknown" in str(fields["output_value"])
    if is_unknown:
        return FailedOutput(fields["action_name"], fields["output_value"], fields["note"], is_unknown=True)
    return RenderedOutput(text, **fields)


def _ask_again(call: Call) -> Exception:
    """Raise the framework's pause. If it has none now, return an error, by which the replay fails."""
    if call.origin.can_ask:
        call.origin.ask(request_for(call))
    return ActionError(f"In the recording {call.action.name} waits for a person, but now nothing pauses.")


def _call_entry(name: str, arguments: Any, call_id: str | None) -> Entry:
    return {"name": name, "arguments": as_json(arguments), "call": call_label.get() or call_id}


_hooks = _Hooks()
