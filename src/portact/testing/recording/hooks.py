"""How a block's model requests and tool calls reach its tape, and those of other threads and tasks do not."""

from __future__ import annotations

import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from portact.adapter import all_adapters, is_control_flow
from portact.core.arguments.parse import as_dict
from portact.core.call import Call, Proceed, Settled, presented
from portact.core.references import HANDLE
from portact.core.waiting import AWAITING, BLOCKING, complete
from portact.core.watch import Watcher, calling, watchers
from portact.errors import ActionError
from portact.policies.approval import ApprovalRequest
from portact.testing.recording import clients
from portact.testing.recording.handles import revive
from portact.testing.recording.tape import Tape, as_work, current
from portact.testing.recording.values import as_json

if TYPE_CHECKING:
    from portact import ActionOutput, RunResult
    from portact.core.records import Step, ToolCall
    from portact.core.run import Run
    from portact.testing.recording.file import Entry


@contextmanager
def using(tape: Tape) -> Iterator[None]:
    with _hooks.installed():
        token = current.set(tape)
        try:
            yield
        finally:
            current.reset(token)


class _Hooks(Watcher):
    """In place while any tape is in use."""

    def __init__(self) -> None:
        self.policies = (_action,)
        self._lock = threading.RLock()
        self._users = 0
        self._undo = ExitStack()
        self._diverted: set[object] = set()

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
                    self._undo.enter_context(adapter.divert(_detour))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await (current.get() or Tape()).agent(run, proceed)

    def request(self, step: Step, prompt: Any) -> None:
        if (tape := current.get()) is not None:
            self.divert_loaded()
            tape.notice("steps", step)

    def tool(self, run: Run, call: ToolCall) -> None:
        if (tape := current.get()) is not None:
            tape.notice("calls", call)

    def _install(self) -> None:
        watchers.append(self)
        self._undo.callback(watchers.remove, self)
        self._undo.enter_context(clients.intercepted(self.divert_loaded))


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
            output = presented(call.action, await proceed())
        except Exception as error:
            if call._withheld is not None and call.action.approver is None and is_control_flow(error):
                raise AwaitsApproval from error
            raise
        fields = {name: getattr(output, name) for name in output.__match_args__}
        # The text is kept, as another process would not write the same: a handle, or a set in its order.
        is_rendered = output.ok and output.text is not output.output_value
        return fields | {"text": output.text} if is_rendered else fields

    asked = _asked(call.action.tool_name, as_dict(call._payload), call._origin.call_id)
    try:
        fields = await tape.tool(asked, work, call._wait)
    except AwaitsApproval as waiting:
        raise waiting.__cause__ or _ask_again(call) from None
    text = fields.pop("text", None)
    output = Settled(**fields)
    output._text = text
    for handle in HANDLE.findall(text or "")[-1:]:
        revive(handle, output.output_value)
    if output.ok and output.artifact:
        tape.notice("artifacts", output.output_value)
    return output


def _ask_again(call: Call) -> Exception:
    """Raises the framework's pause. If there is none now, the call fails, and so the replay departs."""
    name, context = call.action.name, call.context
    if call._origin.can_ask:
        call._origin.ask(
            ApprovalRequest(
                action=name, arguments=dict(call.arguments), call_id=context.call_id, deps=context.deps
            )
        )
    return ActionError(f"In the recording {name} waits for a person, but now nothing pauses.")


def _asked(name: str, arguments: Any, call_id: str | None) -> Entry:
    return {"name": name, "arguments": as_json(arguments), "call": call_id or calling.get()}


_hooks = _Hooks()
