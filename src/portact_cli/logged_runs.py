"""Reading an agent's past runs for `portact learn`, from a recording or from a JSON Lines log."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from portact import DefinitionError
from portact.stores.keys import Scope
from portact.testing.recording import file as recordings
from portact.testing.recording.values import decode

_FORM = '{"query": "...", "calls": [{"name": "...", "arguments": {...}}]}'


class LoggedRun(NamedTuple):
    """One run to learn from. `place` says where it was read, for an error."""

    place: str
    query: str
    calls: list[dict[str, Any]]
    answer: Any = None
    scope: Scope | None = None


def read_runs(path: Path) -> list[LoggedRun | None]:
    """The runs of a file, with `None` for each that nothing should be learned from."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeError:
        raise DefinitionError(f"{path} is not in UTF-8. Save it in that encoding.") from None
    if lines and _parsed(lines[0][1]).get("format") == recordings.HEADER["format"]:
        with recordings.reading(f"An event of {path}"):
            return list(_recorded_runs(path))
    return [_logged_run(f"Line {number} of {path}", _parsed(line)) for number, line in lines]


def _parsed(line: str) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _logged_run(place: str, entry: dict[str, Any]) -> LoggedRun | None:
    if "query" not in entry or "calls" not in entry:
        raise DefinitionError(f"{place} is no run. Write each on one line, as {_FORM}.")
    if entry.get("history"):
        return None
    return LoggedRun(place, entry["query"], entry["calls"], entry.get("answer"), entry.get("scope"))


def _recorded_runs(path: Path) -> Iterator[LoggedRun | None]:
    """A recording does not say which request a call belongs to, so requests that overlap are left out."""
    under_way: dict[int, list[recordings.Entry]] = {}
    overlapping: set[int] = set()
    for entry in recordings.read(path):
        if entry["event"] == "run" and entry["outermost"]:
            under_way[entry["id"]] = []
            overlapping.update(under_way if len(under_way) > 1 else ())
        for events in list(under_way.values())[:1]:
            events.append(entry)
        if entry["event"] == "result":
            events = under_way.pop(entry["id"])
            yield None if entry["id"] in overlapping else _recorded_run(f"A run in {path}", events)


def _recorded_run(place: str, events: list[recordings.Entry]) -> LoggedRun | None:
    start, result = events[0], events[-1]["result"]
    outcomes = {entry["id"]: entry for entry in events if entry["event"] == "outcome"}
    tools = [entry for entry in events if entry["event"] == "tool"]
    is_usual = (
        result["status"] == "answered"
        and not start["history"]
        and all(name != "LearnedRouter" for name, _ in result["attempts"])
        and not any(entry["event"] in ("stop", "fallback") for entry in events)
        and all(status == "ok" for _, status in result["tool_calls"])
    )
    if not is_usual:
        return None
    calls = []
    for tool in tools:
        returned = decode(outcomes[tool["id"]]["returned"])
        is_action = isinstance(returned, dict) and {"action_name", "output_value"} <= returned.keys()
        value = returned["output_value"] if is_action else returned
        calls.append({"name": tool["name"], "arguments": tool["arguments"], "result": value})
    return LoggedRun(place, start["query"], calls, decode(result["output"]))
