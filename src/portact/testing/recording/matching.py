"""Which recorded event a request, a tool call or a result is."""

from __future__ import annotations

import json
import re
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from hashlib import sha256
from itertools import groupby
from typing import Any

from portact.testing.recording import handles
from portact.testing.recording.difference import BLANK, brief, first_difference
from portact.testing.recording.file import Entry
from portact.testing.recording.masking import without_keys

_COMPARED = {"request": ("path", "body"), "tool": ("name", "arguments"), "result": ("result",)}
_ADDRESS = r" at 0x[0-9a-f]+"


class Unused:
    """The events still to come. They are matched by what they say, so parallel ones may come in any order.

    Attributes:
        in_run: How many are left of each run.
        keys: Those of the replay's own requests.
    """

    def __init__(self, entries: list[Entry], ignore: str | re.Pattern[str] | None) -> None:
        self._ignored = [re.compile(pattern) for pattern in (_ADDRESS, ignore) if pattern]
        self._lock = threading.Lock()
        self._entries = {entry["id"]: entry for entry in entries if entry["event"] in _COMPARED}
        self._alike: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._with_blanks: dict[int, Entry] = {}
        self.in_run = Counter(entry.get("run") for entry in self._entries.values())
        self.keys: frozenset[str] = frozenset()
        for number, entry in self._entries.items():
            text = json.dumps(self._compared(entry), sort_keys=True)
            for label in _labels(text, entry):
                self._alike[label].append(number)
            if BLANK.search(text):
                self._with_blanks[number] = entry

    def first(self) -> Entry | None:
        with self._lock:
            return next(iter(self._entries.values()), None)

    def take(self, asked: Entry) -> Entry | None:
        with self._lock:
            entry = self._same(asked) or self._same(without_keys(asked, self.keys)) or self._fitting(asked)
            if entry is not None:
                del self._entries[entry["id"]]
                self._with_blanks.pop(entry["id"], None)
                self.in_run[entry.get("run")] -= 1
            return entry

    def departure(self, asked: Entry) -> str:
        """Why `asked` matches nothing."""
        asked = without_keys(asked, self.keys)
        with self._lock:
            unused = list(self._entries.values())
        if not unused:
            return f"The recording has ended, but the run goes on with {brief(asked)}."
        named = (entry for entry in unused if "name" in asked and entry.get("name") == asked["name"])
        expected = next(named, unused[0])
        if expected["event"] != asked["event"]:
            return f"The run came to {brief(asked)} where the recording has {brief(expected)}."
        difference = first_difference(self._compared(expected), self._compared(asked))
        return f"The run departs from event {expected['id']}, {brief(expected)}, {difference or 'in a key'}"

    def _same(self, asked: Entry) -> Entry | None:
        for label in _labels(json.dumps(self._compared(asked), sort_keys=True), asked):
            numbers = self._alike.get(label)
            while numbers:
                if entry := self._entries.get(numbers.popleft()):
                    return entry
        return None

    def _fitting(self, asked: Entry) -> Entry | None:
        now = self._compared(asked)
        for entry in self._with_blanks.values():
            if first_difference(recorded := self._compared(entry), now) is None:
                handles.pair_up(recorded, now)
                return entry
        return None

    def _compared(self, entry: Entry) -> Any:
        return _normal({name: entry[name] for name in _COMPARED[entry["event"]]}, self._blanked)

    def _blanked(self, text: str) -> str:
        for pattern in self._ignored:
            text = pattern.sub("…", text)
        return text


def _labels(text: str, entry: Entry) -> list[tuple[str, str]]:
    """The closest first. Only its id tells a call from a parallel one with the same arguments."""
    fingerprint = sha256(text.encode()).hexdigest()
    return [(fingerprint, call) for call in dict.fromkeys([str(entry.get("call") or ""), ""])]


def _normal(data: Any, change: Callable[[str], str]) -> Any:
    """With every string changed, and with tool results by id: some agents list them as they end."""
    if isinstance(data, dict):
        return {change(name): _normal(item, change) for name, item in data.items()}
    if isinstance(data, list | tuple):
        stretches = groupby(data, key=lambda item: bool(_answered(item)))
        return [_normal(item, change) for _, items in stretches for item in sorted(items, key=_answered)]
    return change(data) if isinstance(data, str) else data


def _answered(message: Any) -> str:
    return str(message.get("tool_call_id") or "") if isinstance(message, dict) else ""
