"""The tape that answers from a recording."""

from __future__ import annotations

import json
import re
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NoReturn

from portact.core.printable import printable
from portact.core.run import Run, Stop, active_run
from portact.errors import AgentStopped, ReplayError
from portact.testing.recording import http
from portact.testing.recording.difference import brief, first_difference, summary
from portact.testing.recording.file import Entry, rewritten, without_keys
from portact.testing.recording.tape import Tape, Work
from portact.testing.recording.values import as_json, decode

if TYPE_CHECKING:
    from portact import RunResult
    from portact.core.waiting import Waiter

_COMPARED = {"request": ("path", "body"), "tool": ("name", "arguments"), "result": ("result",)}
_ADDRESS = r"(?<= at )0x[0-9a-f]+"
_PATIENCE = 5.0


class Player(Tape):
    """Requests and calls are matched by what they say, so parallel ones may come in any order."""

    def __init__(self, entries: list[Entry], ignore: str | re.Pattern[str] | None) -> None:
        self.failure: ReplayError | None = None
        self._ignored = [re.compile(pattern) for pattern in (_ADDRESS, ignore) if pattern]
        self._keys: set[str] = set()
        self._lock = threading.Lock()
        self._outcomes = {e["id"]: e for e in entries if e["event"] == "outcome" and not e.get("late")}
        self._stops = {entry["run"]: entry for entry in entries if entry["event"] == "stop"}
        self._unused = {entry["id"]: entry for entry in entries if entry["event"] in _COMPARED}
        self._unused_in_run = Counter(entry.get("run") for entry in self._unused.values())
        self._runs: dict[Run | None, int] = {}
        self._by_content: defaultdict[str, deque[Entry]] = defaultdict(deque)
        for entry in self._unused.values():
            self._by_content[self._fingerprint(entry)].append(entry)

    def check_all_used(self) -> None:
        for entry in self._unused.values():
            raise ReplayError(printable(f"The run ended, but the recording goes on with {brief(entry)}."))

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        result = await proceed()
        if run.parent is None:
            ending = {"event": "result", "result": summary(result)}
            if self._take(ending) is None:
                self._depart_at(ending)
        return result

    async def request(self, httpx: Any, asked: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        self._keys |= keys
        return http.rebuilt(httpx, await self._outcome({"event": "request", **asked}, wait))

    async def tool(self, name: str, arguments: Any, work: Work, wait: Waiter) -> Any:
        outcome = await self._outcome({"event": "tool", "name": name, "arguments": as_json(arguments)}, wait)
        if "raised" in outcome:
            raise self._decoded(outcome["raised"])
        return self._decoded(outcome["returned"])

    async def _outcome(self, asked: Entry, wait: Waiter) -> Entry:
        run = active_run()
        if (entry := self._take(asked)) is None:
            stop = self._stops.get(self._runs.get(run))
            if run and stop and stop["reason"] == "timeout" and not self._unused_in_run[stop["run"]]:
                await self._stop(
                    run, stop, wait
                )  # The time ran out between two events, as in a retry's wait.
            self._depart_at(asked)
        self._runs[run] = entry["run"]
        if (outcome := self._outcomes.get(entry["id"])) is None:
            self._depart(f"The recording ends in the middle of {brief(entry)}.")
        if run is not None and "inside" in outcome:
            inside = self._decoded(outcome["inside"])
            run.absorb(inside.get("steps", []), inside.get("calls", []))
            for artifact in inside.get("artifacts", []):
                run.keep_artifact(artifact)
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
            or self._unused_in_run[stop["run"]]
            or sum(call.status == "unknown" for call in run.tool_calls) > stop["open_calls"]
        ):
            await wait.sleep(0.005)
        list(run.lineage())[: stop["above"] + 1][-1].refuse(stop["reason"], stop["text"])

    def _take(self, asked: Entry) -> Entry | None:
        if self.failure is not None:
            raise Stop
        fingerprint = self._fingerprint(without_keys(asked, self._keys))
        with self._lock:
            if not (alike := self._by_content.get(fingerprint)):
                return None
            entry = self._unused.pop(alike.popleft()["id"])
            self._unused_in_run[entry.get("run")] -= 1
            return entry

    def _depart_at(self, asked: Entry) -> NoReturn:
        asked = without_keys(asked, self._keys)
        with self._lock:
            unused = list(self._unused.values())
        if not unused:
            self._depart(f"The recording has ended, but the run goes on with {brief(asked)}.")
        named = (entry for entry in unused if "name" in asked and entry.get("name") == asked["name"])
        expected = next(named, unused[0])
        if expected["event"] != asked["event"]:
            self._depart(f"The run came to {brief(asked)} where the recording has {brief(expected)}.")
        difference = first_difference(self._compared(expected), self._compared(asked))
        self._depart(f"The run departs from event {expected['id']}, {brief(expected)}, {difference}")

    def _depart(self, message: str) -> NoReturn:
        """Stops every run: a client would retry after an exception, and a guard would fall back."""
        self.failure = self.failure or ReplayError(printable(message))
        if (run := active_run()) is not None:
            list(run.lineage())[-1].stop("error", self.failure)
        raise Stop

    def _decoded(self, saved: Any) -> Any:
        try:
            return decode(saved)
        except ReplayError as error:
            self._depart(str(error))

    def _compared(self, entry: Entry) -> Any:
        def blanked(text: str) -> str:
            for pattern in self._ignored:
                text = pattern.sub("…", text)
            return text

        return rewritten({name: entry[name] for name in _COMPARED[entry["event"]]}, blanked)

    def _fingerprint(self, entry: Entry) -> str:
        return sha256(json.dumps(self._compared(entry), sort_keys=True).encode()).hexdigest()
