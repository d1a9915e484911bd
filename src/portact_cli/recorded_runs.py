"""Reading an agent's past runs for `portact learn` from a recording."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from portact import Toolkit
from portact.testing.recording import file as recordings
from portact.testing.recording.values import decode
from portact_cli.past_run import LeftOut, PastRun, Reason, calls_of_turns


def read_recording(path: Path, actions: Toolkit) -> list[PastRun | LeftOut]:
    """The runs of a recording, in the order in which they ended."""
    with recordings.reading(f"An event of {path}"):
        return list(_runs(path, actions))


def _runs(path: Path, actions: Toolkit) -> Iterator[PastRun | LeftOut]:
    """A recording does not say which request a call belongs to, so requests that overlap are left out."""
    under_way: dict[int, list[recordings.Entry]] = {}
    overlapping: set[int] = set()
    ended = 0
    for entry in recordings.read(path):
        if entry["event"] == "run" and entry["outermost"]:
            under_way[entry["id"]] = []
            overlapping.update(under_way if len(under_way) > 1 else ())
        for events in list(under_way.values())[:1]:
            events.append(entry)
        if entry["event"] == "result":
            ended += 1
            place, events = f"Run {ended} of {path}", under_way.pop(entry["id"])
            if entry["id"] in overlapping:
                yield LeftOut(place, Reason.OVERLAP)
            else:
                yield _run(place, events, actions)


def _run(place: str, events: list[recordings.Entry], actions: Toolkit) -> PastRun | LeftOut:
    start, result = events[0], events[-1]["result"]
    is_agents_answer = (
        result["status"] == "answered"
        and all(name != "LearnedRouter" for name, _ in result["attempts"])
        and not any(entry["event"] in ("stop", "fallback") for entry in events)
    )
    if not is_agents_answer:
        return LeftOut(place, Reason.NO_ANSWER)
    if start["history"]:
        return LeftOut(place, Reason.HISTORY)
    if any(status != "ok" for _, status in result["tool_calls"]):
        return LeftOut(place, Reason.FAILED_CALL)
    return PastRun(place, start["query"], calls_of_turns(_turns(events), actions), decode(result["output"]))


def _turns(events: list[recordings.Entry]) -> list[list[dict[str, Any]]]:
    """The calls of a run, with those that one reply of the model asked for in one list.

    A call that a model's code made has no id in the reply. It stands alone, as it may need the one before.
    """
    outcomes = {entry["id"]: entry for entry in events if entry["event"] == "outcome"}
    turns: list[list[dict[str, Any]]] = [[]]
    reply = ""
    for entry in events:
        if entry["event"] == "request":
            outcome = outcomes.get(entry["id"], {})
            reply = outcome.get("text") or json.dumps(outcome.get("json"))
            turns.append([])
        elif entry["event"] == "tool":
            result = _result_in(outcomes[entry["id"]])
            call = {"name": entry["name"], "arguments": entry["arguments"], "result": result}
            if entry.get("call") and json.dumps(entry["call"]) in reply:
                turns[-1].append(call)
            else:
                turns += [[call], []]
    return turns


def _result_in(outcome: recordings.Entry) -> Any:
    returned = decode(outcome["returned"])
    is_action = isinstance(returned, dict) and {"action_name", "output_value"} <= returned.keys()
    return returned["output_value"] if is_action else returned
