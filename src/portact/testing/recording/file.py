"""The recording on disk: a header, then one JSON event on each line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from portact.errors import ReplayError
from portact.testing.recording.moved import with_current_class_name

Entry = dict[str, Any]
Path = str | os.PathLike[str]

HEADER = {"format": "portact-recording", "version": 1}
_FIELDS = {
    "run": {"id", "agent", "query", "history", "streaming", "outermost"},
    "request": {"id", "run", "path", "body"},
    "tool": {"id", "run", "name", "arguments"},
    "outcome": {"id"},
    "stop": {"run", "above", "reason", "error", "text", "open_calls"},
    "fallback": {"agent", "reason"},
    "result": {"id", "result", "errors", "cost"},
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "above", "open_calls"), int),
    **dict.fromkeys(("query", "path", "name", "text"), str),
    **dict.fromkeys(("body", "result"), dict),
    "at": int | float,
    "run": int | None,
}


def read(path: Path) -> list[Entry]:
    """Read a recording's events, up to the last whole one."""
    try:
        with open(path, "rb") as file:
            _check_header(path, _parsed(file.readline(1_000)))
            lines = [(number, _parsed(line)) for number, line in enumerate(file, 2) if line.strip()]
    except OSError as error:
        raise ReplayError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if lines and not lines[-1][1]:
        lines.pop()
    body: Entry = {}
    for number, entry in lines:
        with reading(f"Line {number} of {path}"):
            _check_fields(entry)
            if entry["event"] == "request":
                body = entry["body"] = _whole(entry, body)
    return [entry for _, entry in lines]


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn the block's errors from a damaged or edited event into a `ReplayError` that names `what`."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ReplayError(f"{what} is not a whole event. Restore the file, or record again.") from error


def _check_fields(entry: Entry) -> None:
    for name in ("at", *_FIELDS[entry["event"]]):
        if not isinstance(entry[name], _TYPES.get(name, object)):
            raise TypeError(name)


def _check_header(path: Path, header: Entry) -> None:
    if header.get("format") != HEADER["format"]:
        raise ReplayError(f"{path} is not a recording. Make one with portact.testing.record.")
    if header.get("version") != HEADER["version"]:
        raise ReplayError(f"{path} is of version {header.get('version')!r}. Open it with a newer portact.")


def _parsed(line: bytes) -> Entry:
    try:
        entry = json.loads(line, object_hook=with_current_class_name)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def shortened(body: Entry, last: Entry) -> Entry:
    """A request's fields, less the list items that `last` began with too. `repeats` counts those."""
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
