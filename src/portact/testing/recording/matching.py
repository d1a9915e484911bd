"""Finding the recorded event that matches a request, a tool call or a result of the replay."""

from __future__ import annotations

import json
import re
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from typing import Any

from portact.errors import ActionError
from portact.stores.memory import DEFAULT
from portact.stores.references import HANDLE, dereference
from portact.testing.recording.call_ids import answered_call, renumbered
from portact.testing.recording.difference import WILDCARD, describe_event, first_difference
from portact.testing.recording.file import Entry
from portact.testing.recording.masking import EventMasker
from portact.text.secret_fields import MASK

_COMPARED = {"request": ("path", "body"), "tool": ("name", "arguments"), "result": ("result",)}
_MEMORY_ADDRESS = r" at 0x[0-9a-f]+"
# `repr` chooses its quotes by the text, so a secret and its mask may get different ones.
_QUOTED_MASK = re.compile(rf"""(?<!\\)(\\*+["']){re.escape(MASK)}\1""")
_HANDLE_SECONDS = 3600.0


class UnusedEvents:
    """The events still to come. They are matched by their content, so parallel ones may come in any order.

    Attributes:
        in_run: How many are left of each run.
        keys: The keys that the replay's own requests carry.
    """

    def __init__(self, entries: list[Entry], ignore: str | re.Pattern[str] | None) -> None:
        self._ignored = [re.compile(pattern) for pattern in (_MEMORY_ADDRESS, ignore) if pattern]
        self._lock = threading.Lock()
        self._entries = {entry["id"]: entry for entry in entries if entry["event"] in _COMPARED}
        self._as_written = _Index(self._entries.values(), self._compared)
        self.in_run = Counter(entry.get("run") for entry in self._entries.values())
        self.keys: frozenset[str] = frozenset()

    def first(self) -> Entry | None:
        """The earliest event that is left."""
        with self._lock:
            return next(iter(self._entries.values()), None)

    def has(self, now: Entry) -> bool:
        """Whether an event that matches `now` is left."""
        with self._lock:
            return self._find(now) is not None

    def take(self, now: Entry) -> Entry | None:
        """Remove and return the event that matches `now`, if there is one."""
        with self._lock:
            entry = self._find(now)
            if entry is not None:
                del self._entries[entry["id"]]
                self.in_run[entry.get("run")] -= 1
            return entry

    def mismatch(self, now: Entry) -> str:
        """A message that says why `now` matches nothing."""
        now = self._masked(now)
        with self._lock:
            unused = list(self._entries.values())
        if not unused:
            return f"The recording has ended, but the run goes on with {describe_event(now)}."
        same_tool = (entry for entry in unused if "name" in now and entry.get("name") == now["name"])
        expected = self._masked(next(same_tool, unused[0]))
        if expected["event"] != now["event"]:
            return (
                f"The run came to {describe_event(now)} where the recording has {describe_event(expected)}."
            )
        difference = first_difference(self._without_ids(expected), self._without_ids(now)) or "in a key"
        return f"The run departs from event {expected['id']}, {describe_event(expected)}, {difference}"

    def _find(self, now: Entry) -> Entry | None:
        if entry := self._as_written.equal(now, self._entries):
            return entry
        masked = self._masked(now)
        return (
            self._masked_again.equal(masked, self._entries)
            or self._renumbered.equal(masked, self._entries)
            or self._as_written.fitting(now, self._entries)
            or self._masked_again.fitting(masked, self._entries)
            or self._renumbered.fitting(masked, self._entries)
        )

    @cached_property
    def _masked_again(self) -> _Index:
        """The events as this process masks them: an earlier release or another machine may mask less."""
        return _Index(map(EventMasker(self.keys).event, self._entries.values()), self._compared)

    @cached_property
    def _renumbered(self) -> _Index:
        """The masked events without their calls' ids, which a framework may have made up."""
        return _Index(map(EventMasker(self.keys).event, self._entries.values()), self._without_ids)

    def _without_ids(self, entry: Entry) -> Any:
        if entry["event"] == "request":
            entry = entry | {"body": renumbered(entry["body"])}
        return self._compared(entry)

    def _masked(self, entry: Entry) -> Entry:
        return EventMasker(self.keys).event(entry)

    def _compared(self, entry: Entry) -> Any:
        compared = {name: entry[name] for name in _COMPARED[entry["event"]]}
        if entry["event"] == "result":  # Tokens may be estimated from the length of text, which masks change.
            compared["result"] = {name: item for name, item in entry["result"].items() if name != "tokens"}
        if entry["event"] == "request":  # Whether a stream is asked for its token counts changes no reply.
            compared["body"] = {key: item for key, item in entry["body"].items() if key != "stream_options"}
        return _normalized(compared, self._without_ignored)

    def _without_ignored(self, text: str) -> str:
        for pattern in self._ignored:
            text = pattern.sub("…", text)
        return _QUOTED_MASK.sub(f"'{MASK}'", text) if MASK in text else text


class _Index:
    """The ids of events, by the part of each that `compared` gives."""

    def __init__(self, entries: Iterable[Entry], compared: Callable[[Entry], Any]) -> None:
        self._compared = compared
        self._by_label: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._with_wildcards: dict[int, Any] = {}
        for entry in entries:
            content = compared(entry)
            text = json.dumps(content, sort_keys=True)
            for label in _labels(text, entry):
                self._by_label[label].append(entry["id"])
            if WILDCARD.search(text):
                self._with_wildcards[entry["id"]] = content

    def equal(self, now: Entry, unused: dict[int, Entry]) -> Entry | None:
        """The first of `unused` that is equal to `now`."""
        for label in _labels(json.dumps(self._compared(now), sort_keys=True), now):
            ids = self._by_label.get(label)
            while ids:
                if ids[0] in unused:
                    return unused[ids[0]]
                ids.popleft()
        return None

    def fitting(self, now: Entry, unused: dict[int, Entry]) -> Entry | None:
        """The first of `unused` that differs from `now` only where it has a mask or a handle."""
        content = self._compared(now)
        for event_id, entry in unused.items():
            recorded = self._with_wildcards.get(event_id)
            if recorded is not None and first_difference(recorded, content) is None:
                _pair_handles(recorded, content)
                return entry
        return None


def restore_handle(handle: str, value: Any) -> None:
    """Make a recorded handle refer to `value`. A replayed model passes on the handles of the recording."""
    if DEFAULT.get(handle) is None:
        DEFAULT.set(handle, [value], _HANDLE_SECONDS)


def _pair_handles(recorded: Any, now: Any) -> None:
    """Make each handle in `recorded` refer to the same value as the one in its place in `now`."""
    for old, new in zip(HANDLE.findall(json.dumps(recorded)), HANDLE.findall(json.dumps(now)), strict=False):
        if old != new:
            with suppress(ActionError):
                restore_handle(old, dereference(new))


def _labels(text: str, entry: Entry) -> list[tuple[str, str]]:
    """An event's keys in an index: first with its call id, which tells equal calls apart, then without."""
    fingerprint = sha256(text.encode()).hexdigest()
    return [(fingerprint, call) for call in dict.fromkeys([str(entry.get("call") or ""), ""])]


def _normalized(data: Any, change: Callable[[str], str]) -> Any:
    """`data` with every string changed, and tool results sorted by id: some agents list them as they end."""
    if isinstance(data, dict):
        return {change(name): _normalized(item, change) for name, item in data.items()}
    if isinstance(data, list | tuple):
        groups = groupby(data, key=lambda item: bool(answered_call(item)))
        return [_normalized(item, change) for _, items in groups for item in sorted(items, key=answered_call)]
    return change(data) if isinstance(data, str) else data
