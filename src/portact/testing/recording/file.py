"""The recording on disk: a header, then one JSON event on each line, written as it happens."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from portact.core.log import logger
from portact.core.secrets import masker
from portact.errors import ReplayError

Entry = dict[str, Any]
Path = str | os.PathLike[str]

_FORMAT = "portact-recording"
_VERSION = 1
_FIELDS = {
    "run": {"id", "agent", "query", "history", "streaming", "outermost"},
    "request": {"id", "run", "path", "body"},
    "tool": {"id", "run", "name", "arguments"},
    "outcome": {"id"},
    "stop": {"run", "above", "reason", "error", "text", "open_calls"},
    "fallback": {"agent", "reason"},
    "result": {"id", "result", "errors", "cost"},
}


class Writer:
    """Masks keys, and never breaks the run. Each line goes straight to the system, so it outlives a kill."""

    def __init__(self, path: Path, keys: set[str], overwrite: bool) -> None:
        try:
            if not overwrite and os.path.isfile(path) and os.path.getsize(path):
                raise ReplayError(f"{path} exists already. Choose another name, or pass overwrite=True.")
            self._file = open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise ReplayError(f"{path} cannot be written: {error.strerror}. Choose another path.") from error
        self._keys = keys
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._last_body: Entry = {}
        self._put({"format": _FORMAT, "version": _VERSION})

    def write(self, event: str, **fields: Any) -> None:
        entry = {"event": event, "at": round(time.monotonic() - self._started, 3), **fields}
        entry = without_keys(entry, self._keys)
        with self._lock:
            if event == "request":
                body, entry = entry["body"], entry | _shortened(entry["body"], self._last_body)
                self._last_body = body
            self._put(entry)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _put(self, entry: Entry) -> None:
        if not self._file.closed:
            try:
                self._file.write(
                    json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
                )
                self._file.flush()
            except OSError as error:
                logger.error("The recording ends here, as it cannot be written: %s", error.strerror)
                self._file.raw.close()


def read(path: Path) -> list[Entry]:
    """The events, up to the last whole one."""
    try:
        with open(path, "rb") as file:
            _check_header(path, _parsed(file.readline(1_000)))
            lines = [(number, line) for number, line in enumerate(file, 2) if line.strip()]
    except OSError as error:
        raise ReplayError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    entries: list[Entry] = []
    body: Entry = {}
    for number, line in lines:
        entry = _parsed(line)
        if not entry and not line.endswith(b"\n"):
            break
        if not _FIELDS.get(str(entry.get("event")), {""}) | {"at"} <= entry.keys():
            raise ReplayError(
                f"Line {number} of {path} is not a whole event. Restore the file, or record again."
            )
        if entry["event"] == "request":
            body = entry["body"] = _whole(entry, body)
        entries.append(entry)
    return entries


def without_keys(data: Any, keys: set[str]) -> Any:
    mask, text = masker(list(keys)), json.dumps(data, ensure_ascii=False)
    return data if mask(text) == text and "\\" not in text else rewritten(data, mask)


def rewritten(data: Any, change: Callable[[str], str]) -> Any:
    """JSON data with every string changed."""
    if isinstance(data, dict):
        return {change(key): rewritten(item, change) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [rewritten(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def _check_header(path: Path, header: Entry) -> None:
    if header.get("format") != _FORMAT:
        raise ReplayError(f"{path} is not a recording. Make one with portact.testing.record.")
    if header.get("version") != _VERSION:
        raise ReplayError(f"{path} is of version {header.get('version')!r}. Open it with a newer portact.")


def _parsed(line: bytes) -> Entry:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _shortened(body: Entry, last: Entry) -> Entry:
    """Each request repeats the tools and the conversation. `repeats` counts the items that are left out."""
    repeats = {}
    for name, items in body.items():
        if isinstance(items, list) and isinstance(last.get(name), list):
            same = takewhile(lambda pair: pair[0] == pair[1], zip(items, last[name], strict=False))
            if count := len(list(same)):
                repeats[name] = count
    return {"repeats": repeats, "body": body | {name: body[name][count:] for name, count in repeats.items()}}


def _whole(entry: Entry, last: Entry) -> Entry:
    body: Entry = entry["body"]
    return body | {name: last.get(name, [])[:n] + body[name] for name, n in entry.get("repeats", {}).items()}
