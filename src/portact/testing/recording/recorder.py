"""`Recorder`: the session that writes a recording."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from portact.errors import ReplayError
from portact.events import Event, FallbackStarted
from portact.log import logger
from portact.run.run import Run, active_run
from portact.testing.recording import http
from portact.testing.recording.difference import summary
from portact.testing.recording.file import Entry, Path
from portact.testing.recording.session import Session, Work, current_session
from portact.testing.recording.values import as_json, encode
from portact.testing.recording.writer import Writer

if TYPE_CHECKING:
    from portact.concurrency.waiting import Waiter
    from portact.types.results import RunResult


class _OpenEvent(Session):
    """A request or a tool call that has begun. It is also the session inside it.

    A replayed tool does not run, so what it adds to the run, as an inner agent does, goes in its outcome.
    """

    def __init__(self, number: int, run: Run | None) -> None:
        self.number, self.run = number, run
        self.inside: dict[str, list[Any]] = {}

    def add_to_run(self, kind: str, thing: Any) -> None:
        self.inside.setdefault(kind, []).append(thing)


class Recorder(Session):
    """Lets everything run, and writes each event as it happens. `failure` is what the block must raise."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.failure: ReplayError | None = None
        self._file = Writer(path, overwrite)
        self._numbers = count(1)
        self._lock = threading.RLock()
        self._open: dict[int, _OpenEvent] = {}
        self._runs: dict[Run, int] = {}
        self._stopped: set[Run] = set()
        self._watching = ExitStack()

    def close(self) -> None:
        """Stop watching runs, and close the file."""
        self._watching.close()
        self._file.close()

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        number, outermost = next(self._numbers), run.parent is None
        fields = {"agent": run.agent, "query": run.query, "history": _saved(list(run.history))}
        self._file.write("run", id=number, **fields, streaming=run.streaming, outermost=outermost)
        if not outermost:
            return await proceed()
        run.listen(self._note_fallback)
        result = await proceed()
        errors = [f"{type(each.error).__name__}: {each.error}" for each in result.attempts if each.error]
        self._file.write("result", id=number, result=summary(result), errors=errors, cost=result.usage.cost)
        return result

    async def request(self, httpx: Any, request: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        self._file.mask_keys(keys)
        opened = self._begin("request", **request)
        response = await self._perform(opened, send)
        http.capture(httpx, response, partial(self._end, opened))
        return response

    async def tool(self, call: Entry, work: Work, wait: Waiter) -> Any:
        opened = self._begin("tool", **call)
        value = await self._perform(opened, work)
        self._end(opened, {"returned": _saved(value)})
        return value

    def unsupported_client(self, library: str) -> None:
        logger.warning("A model request goes through %s, so it is not recorded. Use httpx.", library)

    def fail(self, message: str) -> None:
        self.failure = self.failure or ReplayError(message)

    async def _perform(self, opened: _OpenEvent, work: Work) -> Any:
        token = current_session.set(opened)
        try:
            return await work()
        except BaseException as error:
            self._end(opened, {}, error)
            raise
        finally:
            current_session.reset(token)

    def _note_fallback(self, event: Event) -> None:
        if isinstance(event, FallbackStarted) and not event.depth:
            self._file.write("fallback", agent=event.agent, reason=event.reason)

    def _begin(self, event: str, **fields: Any) -> _OpenEvent:
        run = active_run()
        opened = _OpenEvent(next(self._numbers), run)
        with self._lock:
            is_new = run is not None and run not in self._runs
            number = None if run is None else self._runs.setdefault(run, len(self._runs) + 1)
            self._open[opened.number] = opened
            self._file.write(event, id=opened.number, run=number, **fields)
        if run is not None and is_new:
            self._watching.enter_context(run.on_stop(partial(self._note_stop, run)))
        return opened

    def _end(self, opened: _OpenEvent, outcome: Entry, error: BaseException | None = None) -> None:
        if opened.run is not None and opened.run.abandoned:
            self._note_stop(opened.run)
        if isinstance(error, Exception):
            outcome = outcome | {"raised": _saved(error)}
        elif error is not None:
            outcome = outcome | {"cut": "caller"}
        with self._lock:
            if self._open.pop(opened.number, None):
                self._write_outcome(opened, outcome)
            elif "returned" in outcome:  # Nobody read it, but it shows that the tool took effect.
                self._file.write("outcome", id=opened.number, late=True, **outcome)

    def _note_stop(self, run: Run) -> None:
        # `above` counts the levels up to the run that was stopped.
        above, stopped = next((n, each) for n, each in enumerate(run.lineage()) if each.stop_reason)
        with self._lock:
            if run in self._stopped or (run.finished and above):
                return
            self._stopped.add(run)
            for opened in [each for each in self._open.values() if each.run is run]:
                self._write_outcome(self._open.pop(opened.number), {"cut": "stop"})
            self._file.write(
                "stop",
                run=self._runs[run],
                above=above,
                reason=stopped.stop_reason,
                error=type(stopped.error).__name__,
                text=str(stopped.error),
                open_calls=sum(call.status == "unknown" for call in run.tool_calls),
            )

    def _write_outcome(self, opened: _OpenEvent, outcome: Entry) -> None:
        inside = {"inside": _saved(opened.inside)} if opened.inside else {}
        self._file.write("outcome", id=opened.number, **outcome, **inside)


def _saved(value: Any) -> Any:
    try:
        return encode(value)
    except Exception as error:  # A user's own `__repr__` may raise, and must not fail a call that succeeded.
        logger.warning("A %s is recorded as plain data (%s)", type(value).__name__, type(error).__name__)
        return as_json(value)
