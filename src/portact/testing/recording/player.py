"""`Player`: the session that answers from a recording."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

from portact.concurrency.cancel_scope import Stop
from portact.errors import AgentStopped, ReplayError
from portact.run.run import Run, active_run
from portact.testing.recording import http
from portact.testing.recording.call_ids import restore_written_ids
from portact.testing.recording.difference import describe_event, summary
from portact.testing.recording.file import Entry, reading
from portact.testing.recording.matching import UnusedEvents
from portact.testing.recording.session import Session, Work
from portact.testing.recording.values import CLASS, decode, encode
from portact.text.printable import printable
from portact.text.secret_fields import MASK, mask_fields

if TYPE_CHECKING:
    from portact.concurrency.waiting import Waiter
    from portact.types.results import RunResult

_GRACE_SECONDS = 5.0


class Player(Session):
    """Answers requests and tool calls from recorded events. `failure` is the first difference."""

    def __init__(self, entries: list[Entry], ignore: str | re.Pattern[str] | None) -> None:
        self.failure: ReplayError | None = None
        restore_written_ids(entries)
        self._unused = UnusedEvents(list(map(_with_current_fields, entries)), ignore)
        self._outcomes = {e["id"]: e for e in entries if e["event"] == "outcome" and not e.get("late")}
        self._stops = {entry["run"]: entry for entry in entries if entry["event"] == "stop"}
        self._runs: dict[Run | None, int] = {}

    def check_all_used(self) -> None:
        """Raise `ReplayError` if the block ended before the recording did."""
        if entry := self._unused.first():
            message = f"The run ended, but the recording goes on with {describe_event(entry)}."
            raise ReplayError(printable(message))

    def replays_masked(self, call: Entry) -> bool:
        """Whether `call` is recorded, and has a mask in place of a secret argument."""
        arguments = json.dumps(call["arguments"])
        # A masked number is 0, which shows only by its name.
        is_masked = MASK in mask_fields(arguments, keep_types=False)
        return is_masked and self._unused.has({"event": "tool", **call})

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        result = await proceed()
        if run.parent is None:
            ending = {"event": "result", "result": summary(result)}
            if self._take(ending) is None:
                self._diverge(self._unused.mismatch(ending))
        return result

    async def request(self, httpx: Any, request: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        self._unused.keys |= keys
        outcome = await self._outcome({"event": "request", **request}, wait)
        with self._reading(outcome):
            if "status" in outcome:
                return http.rebuild_response(httpx, outcome, decode(outcome.get("raised")))
            error = decode(outcome["raised"])
        raise error

    async def tool(self, call: Entry, work: Work, wait: Waiter) -> Any:
        outcome = await self._outcome({"event": "tool", **call}, wait)
        with self._reading(outcome):
            if "returned" in outcome:
                return decode(outcome["returned"])
            error = decode(outcome["raised"])
        raise error

    def unsupported_client(self, library: str) -> None:
        self._diverge(
            f"A model request goes through {library} and cannot be replayed. Use a client on httpx."
        )

    def fail(self, message: str) -> None:
        self._diverge(message)

    async def _outcome(self, now: Entry, wait: Waiter) -> Entry:
        run = active_run()
        if (entry := self._take(now)) is None:
            stop = self._stops.get(self._runs.get(run))
            if run and stop and stop["reason"] == "timeout" and not self._unused.in_run[stop["run"]]:
                # The time ran out between two events, as in a retry's wait.
                await self._stop(run, stop, wait)
            self._diverge(self._unused.mismatch(now))
        self._runs[run] = entry["run"]
        if (outcome := self._outcomes.get(entry["id"])) is None:
            self._diverge(f"The recording ends in the middle of {describe_event(entry)}.")
        if run is not None and "inside" in outcome:
            with self._reading(outcome):
                _absorb(run, decode(outcome["inside"]))
        if outcome.get("cut") == "stop" and run is not None and entry["run"] in self._stops:
            await self._stop(run, self._stops[entry["run"]], wait)
        if "cut" in outcome:
            await wait.sleep(outcome["at"] - entry["at"] + _GRACE_SECONDS)
            event = describe_event(entry)
            self._diverge(f"In the recording {event} was given up, but now nothing gives it up.")
        return outcome

    async def _stop(self, run: Run, stop: Entry, wait: Waiter) -> None:
        """Stop the run as it was stopped once its other work has caught up, whatever its deadline."""
        until = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < until and not self._has_caught_up(run, stop):
            await wait.sleep(0.005)
        runs_upwards = list(run.lineage())[: stop["above"] + 1]
        runs_upwards[-1].refuse(stop["reason"], stop["text"])

    def _has_caught_up(self, run: Run, stop: Entry) -> bool:
        if stop["error"] != AgentStopped.__name__:  # The run's other work will raise that error again.
            return False
        open_calls = sum(call.status == "unknown" for call in run.tool_calls)
        return not self._unused.in_run[stop["run"]] and open_calls <= stop["open_calls"]

    def _take(self, now: Entry) -> Entry | None:
        if self.failure is not None:
            raise Stop
        return self._unused.take(now)

    def _diverge(self, message: str) -> NoReturn:
        """Fail the replay and stop every run. After an exception, clients retry and guards fall back."""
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
            self._diverge(str(error))


def _with_current_fields(entry: Entry) -> Entry:
    """`entry`, with the fields that portact's classes have gained, if it is a result that holds one."""
    if entry["event"] == "result" and f'"{CLASS}": "portact' in json.dumps(entry):
        with suppress(Exception):  # It is then compared as it was written.
            output = encode(decode(entry["result"]["output"]))
            return entry | {"result": entry["result"] | {"output": output}}
    return entry


def _absorb(run: Run, inside: dict[str, list[Any]]) -> None:
    """Add to `run` what a tool added to it when it was recorded."""
    run.absorb(inside.get("steps", []), inside.get("calls", []))
    for artifact in inside.get("artifacts", []):
        run.keep_artifact(artifact)
