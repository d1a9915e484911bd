"""The tape that answers from a recording."""

from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from portact.concurrency.cancel_scope import Stop
from portact.errors import AgentStopped, ReplayError
from portact.run.run import Run, active_run
from portact.testing.recording import http
from portact.testing.recording.difference import brief, summary
from portact.testing.recording.file import Entry, reading
from portact.testing.recording.matching import Unused
from portact.testing.recording.tape import Tape, Work
from portact.testing.recording.values import decode
from portact.text.printable import printable

if TYPE_CHECKING:
    from portact.concurrency.waiting import Waiter
    from portact.types.results import RunResult

_PATIENCE = 5.0


class Player(Tape):
    def __init__(self, entries: list[Entry], ignore: str | re.Pattern[str] | None) -> None:
        self.failure: ReplayError | None = None
        self._unused = Unused(entries, ignore)
        self._outcomes = {e["id"]: e for e in entries if e["event"] == "outcome" and not e.get("late")}
        self._stops = {entry["run"]: entry for entry in entries if entry["event"] == "stop"}
        self._runs: dict[Run | None, int] = {}

    def check_all_used(self) -> None:
        if entry := self._unused.first():
            raise ReplayError(printable(f"The run ended, but the recording goes on with {brief(entry)}."))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        result = await proceed()
        if run.parent is None:
            ending = {"event": "result", "result": summary(result)}
            if self._take(ending) is None:
                self._depart(self._unused.departure(ending))
        return result

    async def request(self, httpx: Any, asked: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        self._unused.keys |= keys
        outcome = await self._outcome({"event": "request", **asked}, wait)
        with self._reading(outcome):
            if "status" in outcome:
                return http.rebuilt(httpx, outcome, decode(outcome.get("raised")))
            error = decode(outcome["raised"])
        raise error

    async def tool(self, asked: Entry, work: Work, wait: Waiter) -> Any:
        outcome = await self._outcome({"event": "tool", **asked}, wait)
        with self._reading(outcome):
            if "returned" in outcome:
                return decode(outcome["returned"])
            error = decode(outcome["raised"])
        raise error

    def out_of_reach(self, library: str) -> None:
        self._depart(f"A model request goes through {library} and cannot be replayed. Use a client on httpx.")

    def fail(self, message: str) -> None:
        self._depart(message)

    async def _outcome(self, asked: Entry, wait: Waiter) -> Entry:
        run = active_run()
        if (entry := self._take(asked)) is None:
            stop = self._stops.get(self._runs.get(run))
            if run and stop and stop["reason"] == "timeout" and not self._unused.in_run[stop["run"]]:
                # The time ran out between two events, as in a retry's wait.
                await self._stop(run, stop, wait)
            self._depart(self._unused.departure(asked))
        self._runs[run] = entry["run"]
        if (outcome := self._outcomes.get(entry["id"])) is None:
            self._depart(f"The recording ends in the middle of {brief(entry)}.")
        if run is not None and "inside" in outcome:
            with self._reading(outcome):
                _absorb(run, decode(outcome["inside"]))
        if outcome.get("cut") == "stop" and run is not None and entry["run"] in self._stops:
            await self._stop(run, self._stops[entry["run"]], wait)
        if "cut" in outcome:
            await wait.sleep(outcome["at"] - entry["at"] + _PATIENCE)
            self._depart(f"In the recording {brief(entry)} was given up, but now nothing gives it up.")
        return outcome

    async def _stop(self, run: Run, stop: Entry, wait: Waiter) -> None:
        """Stop the run as it was stopped once its other work has caught up, whatever its deadline."""
        until = time.monotonic() + _PATIENCE
        while time.monotonic() < until and (
            stop["error"] != AgentStopped.__name__  # An error that will be raised again, by that other work.
            or self._unused.in_run[stop["run"]]
            or sum(call.status == "unknown" for call in run.tool_calls) > stop["open_calls"]
        ):
            await wait.sleep(0.005)
        list(run.lineage())[: stop["above"] + 1][-1].refuse(stop["reason"], stop["text"])

    def _take(self, asked: Entry) -> Entry | None:
        if self.failure is not None:
            raise Stop
        return self._unused.take(asked)

    def _depart(self, message: str) -> NoReturn:
        """Stops every run: a client would retry after an exception, and a guard would fall back."""
        self.failure = self.failure or ReplayError(printable(message))
        if (run := active_run()) is not None:
            list(run.lineage())[-1].stop("error", self.failure)
        raise Stop

    @contextmanager
    def _reading(self, outcome: Entry) -> Iterator[None]:
        try:
            with reading(f"The outcome of event {outcome['id']}"):
                yield
        except ReplayError as error:
            self._depart(str(error))


def _absorb(run: Run, inside: dict[str, list[Any]]) -> None:
    run.absorb(inside.get("steps", []), inside.get("calls", []))
    for artifact in inside.get("artifacts", []):
        run.keep_artifact(artifact)
