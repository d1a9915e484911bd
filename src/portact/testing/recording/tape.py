"""How a block's model requests and tool calls reach its tape, and those of other threads and tasks do not."""

from __future__ import annotations

import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol
from unittest.mock import patch

from portact.adapter import Adapter, all_adapters
from portact.core import references
from portact.core.arguments.parse import as_dict
from portact.core.call import Call, Proceed, Settled, presented
from portact.core.rendering import render
from portact.core.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.core.watch import Watcher, watchers
from portact.stores.memory import DEFAULT
from portact.testing.recording import http

if TYPE_CHECKING:
    from portact import ActionOutput, RunResult
    from portact.core.records import Step, ToolCall
    from portact.core.run import Run
    from portact.testing.recording.file import Entry

Work = Callable[[], Awaitable[Any]]

_HANDLE_SECONDS = 3600.0


class Tape:
    """Lets everything through. A recorder keeps what happens, and a player stands in for it."""

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await proceed()

    async def request(self, httpx: Any, asked: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        return await send()

    async def tool(self, name: str, arguments: Any, work: Work, wait: Waiter) -> Any:
        return await work()

    def notice(self, kind: str, thing: Any) -> None:
        """A step, a tool call or an artifact has been added to the run."""


current: ContextVar[Tape | None] = ContextVar("portact_tape", default=None)


class Detour(Protocol):
    def __call__(self, name: str, arguments: Any, work: Callable[[], Any], *, is_async: bool = False) -> Any:
        """Do `work`, which calls a tool, or give what it gave once. With `is_async`, both are awaited."""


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
        self._diverted: set[Adapter] = set()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._install()
        try:
            self.divert_tools()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
                    self._diverted.clear()

    def divert_tools(self) -> None:
        """Done again before each request, since a framework may be imported inside the block."""
        with self._lock:
            for adapter in all_adapters() if self._users else ():
                if adapter not in self._diverted and sys.modules.keys() & adapter.packages:
                    self._diverted.add(adapter)
                    self._undo.enter_context(adapter.divert(_detour))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await (current.get() or Tape()).agent(run, proceed)

    def request(self, step: Step, prompt: Any) -> None:
        (current.get() or Tape()).notice("steps", step)

    def tool(self, run: Run, call: ToolCall) -> None:
        (current.get() or Tape()).notice("calls", call)

    def _install(self) -> None:
        watchers.append(self)
        self._undo.callback(watchers.remove, self)
        for httpx in map(import_module, filter(find_spec, ("httpx", "httpx2"))):
            for client in (httpx.Client, httpx.AsyncClient):
                choose = _through_tape(httpx, client._transport_for_url)
                self._undo.enter_context(patch.object(client, "_transport_for_url", choose))


def _through_tape(httpx: Any, choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def transport_for_url(client: Any, url: Any) -> Any:
        tape = current.get()
        return choose(client, url) if tape is None else _Transport(httpx, choose(client, url), tape)

    return transport_for_url


class _Transport:
    def __init__(self, httpx: Any, real: Any, tape: Tape) -> None:
        self._httpx, self._real, self._tape = httpx, real, tape

    def handle_request(self, request: Any) -> Any:
        return complete(
            self._handle(request, _as_work(partial(self._real.handle_request, request)), BLOCKING)
        )

    async def handle_async_request(self, request: Any) -> Any:
        return await self._handle(request, partial(self._real.handle_async_request, request), AWAITING)

    async def _handle(self, request: Any, send: Work, wait: Waiter) -> Any:
        if (asked := http.asked(request)) is None:
            return await send()
        _hooks.divert_tools()
        return await self._tape.request(self._httpx, asked, http.keys_in(request), send, wait)


def _detour(name: str, arguments: Any, work: Callable[[], Any], *, is_async: bool = False) -> Any:
    if (tape := current.get()) is None:
        return work()
    if is_async:
        return tape.tool(name, arguments, work, AWAITING)
    return complete(tape.tool(name, arguments, _as_work(work), BLOCKING))


async def _action(call: Call, proceed: Proceed) -> ActionOutput:
    """Outside every other policy, so a replay asks no approver, waits for no limit and reads no store."""
    if (tape := current.get()) is None:
        return await proceed()

    async def work() -> Entry:
        output = presented(call.action, await proceed())
        fields = {name: getattr(output, name) for name in output.__match_args__}
        return fields | (
            {"text": output.text} if output.ok and output.text != render(output.output_value) else {}
        )

    fields = await tape.tool(call.action.tool_name, as_dict(call._payload), work, call._wait)
    text = fields.pop("text", None)
    output = Settled(**fields)
    output._text = text
    for handle in references.HANDLE.findall(text or "")[-1:]:
        if DEFAULT.get(handle) is None:  # The model will pass on the handle that it was given then.
            DEFAULT.set(handle, [output.output_value], _HANDLE_SECONDS)
    if output.ok and output.artifact:
        tape.notice("artifacts", output.output_value)
    return output


def _as_work(function: Callable[[], Any]) -> Work:
    async def work() -> Any:
        return function()

    return work


_hooks = _Hooks()
