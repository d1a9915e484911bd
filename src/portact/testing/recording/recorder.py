"""The tape that writes."""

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
from portact.testing.recording.tape import Tape, Work, current
from portact.testing.recording.values import as_json, encode
from portact.testing.recording.writer import Writer

if TYPE_CHECKING:
    from portact.concurrency.waiting import Waiter
    from portact.types.results import RunResult


class _Exchange(Tape):
    """A request or a tool call that has begun. It is also the tape inside it.

    A replayed tool does not run, so what it adds to the run, as an inner agent does, goes in its outcome.
    """

    def __init__(self, number: int, run: Run | None) -> None:
        self.number, self.run = number, run
        self.inside: dict[str, list[Any]] = {}

    def notice(self, kind: str, thing: Any) -> None:
        self.inside.setdefault(kind, []).append(thing)


class Recorder(Tape):
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.failure: ReplayError | None = None
        self._file = Writer(path, overwrite)
        self._numbers = count(1)
        self._lock = threading.RLock()
        self._open: dict[int, _Exchange] = {}
        self._runs: dict[Run, int] = {}
        self._stopped: set[Run] = set()
        self._watching = ExitStack()

    def close(self) -> None:
        self._watching.close()
        self._file.close()

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        number, outermost = next(self._numbers), run.parent is None
        asked = {"agent": run.agent, "query": run.query, "history": _saved(list(run.history))}
        self._file.write("run", id=number, **asked, streaming=run.streaming, outermost=outermost)
        if not outermost:
            return await proceed()
        run.listen(self._hear)
        result = await proceed()
        errors = [f"{type(each.error).__name__}: {each.error}" for each in result.attempts if each.error]
        self._file.write("result", id=number, result=summary(result), errors=errors, cost=result.usage.cost)
        return result

    async def request(self, httpx: Any, asked: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        self._file.hide(keys)
        exchange = self._begin("request", **asked)
        response = await self._do(exchange, send)
        http.overhear(httpx, response, partial(self._end, exchange))
        return response

    async def tool(self, asked: Entry, work: Work, wait: Waiter) -> Any:
        exchange = self._begin("tool", **asked)
        value = await self._do(exchange, work)
        self._end(exchange, {"returned": _saved(value)})
        return value

    def out_of_reach(self, library: str) -> None:
        logger.warning("A model request goes through %s, so it is not recorded. Use httpx.", library)

    def fail(self, message: str) -> None:
        self.failure = self.failure or ReplayError(message)

    async def _do(self, exchange: _Exchange, work: Work) -> Any:
        token = current.set(exchange)
        try:
            return await work()
        except BaseException as error:
            self._end(exchange, {}, error)
            raise
        finally:
            current.reset(token)

    def _hear(self, event: Event) -> None:
        if isinstance(event, FallbackStarted) and not event.depth:
            self._file.write("fallback", agent=event.agent, reason=event.reason)

    def _begin(self, event: str, **fields: Any) -> _Exchange:
        exchange = _Exchange(next(self._numbers), run := active_run())
        with self._lock:
            is_new = run is not None and run not in self._runs
            number = None if run is None else self._runs.setdefault(run, len(self._runs) + 1)
            self._open[exchange.number] = exchange
            self._file.write(event, id=exchange.number, run=number, **fields)
        if run is not None and is_new:
            self._watching.enter_context(run.on_stop(partial(self._note_stop, run)))
        return exchange

    def _end(self, exchange: _Exchange, outcome: Entry, error: BaseException | None = None) -> None:
        if exchange.run is not None and exchange.run.abandoned:
            self._note_stop(exchange.run)
        if error is not None:
            outcome = outcome | (
                {"raised": _saved(error)} if isinstance(error, Exception) else {"cut": "caller"}
            )
        with self._lock:
            if self._open.pop(exchange.number, None):
                self._write_outcome(exchange, outcome)
            elif "returned" in outcome:  # Nobody read it, but it shows that the tool took effect.
                self._file.write("outcome", id=exchange.number, late=True, **outcome)

    def _note_stop(self, run: Run) -> None:
        above, stopped = next((n, each) for n, each in enumerate(run.lineage()) if each.stop_reason)
        with self._lock:
            if run in self._stopped or (run.finished and above):
                return
            self._stopped.add(run)
            for exchange in [each for each in self._open.values() if each.run is run]:
                self._write_outcome(self._open.pop(exchange.number), {"cut": "stop"})
            self._file.write(
                "stop",
                run=self._runs[run],
                above=above,
                reason=stopped.stop_reason,
                error=type(stopped.error).__name__,
                text=str(stopped.error),
                open_calls=sum(call.status == "unknown" for call in run.tool_calls),
            )

    def _write_outcome(self, exchange: _Exchange, outcome: Entry) -> None:
        inside = {"inside": _saved(exchange.inside)} if exchange.inside else {}
        self._file.write("outcome", id=exchange.number, **outcome, **inside)


def _saved(value: Any) -> Any:
    try:
        return encode(value)
    except Exception as error:  # A user's own `__repr__` may raise, and must not fail a call that succeeded.
        logger.warning("A %s is recorded as plain data (%s)", type(value).__name__, type(error).__name__)
        return as_json(value)
