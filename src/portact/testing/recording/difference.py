"""What is compared between a run and its recording, and a message for the first difference."""

from __future__ import annotations

import json
import re
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from portact.stores.references import HANDLE
from portact.testing.recording.file import Entry
from portact.testing.recording.values import encode
from portact.text.secret_fields import MASK

if TYPE_CHECKING:
    from portact.types.results import RunResult

WILDCARD = re.compile(f"{re.escape(MASK)}|{HANDLE.pattern}")
"""In a recording, these stand for any one word: another machine has other keys, and handles are random."""

_SPACE = re.compile(r"\s")
_ABSENT = object()
_BEFORE, _SHOWN = 60, 200


def summary(result: RunResult) -> Entry:
    """What is compared of a result: not the order of parallel calls, prices, or the wording of errors.

    A pause is told by its tool calls alone, since frameworks give their questions random ids.
    """
    return {
        "status": result.status,
        "stop_reason": result.stop_reason,
        "output": None if result.status == "paused" else encode(result.output),
        "attempts": [[each.agent, each.stop_reason] for each in result.attempts],
        "tool_calls": sorted([call.name, call.status] for call in result.tool_calls),
        "requests": result.usage.requests,
        "tokens": result.usage.tokens,
        "artifacts": len(result.artifacts),
    }


def first_difference(recorded: Any, now: Any, where: str = "") -> str | None:
    """Where two pieces of JSON data first differ, with an excerpt of each. `None` if they match."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        names = dict.fromkeys([*recorded, *now])
        pairs = [(f"{where}.{name}", recorded.get(name, _ABSENT), now.get(name, _ABSENT)) for name in names]
    elif isinstance(recorded, list) and isinstance(now, list):
        both = zip_longest(recorded, now, fillvalue=_ABSENT)
        pairs = [(f"{where}[{index}]", *pair) for index, pair in enumerate(both)]
    elif type(recorded) is type(now) and (recorded == now or (isinstance(now, str) and _fits(recorded, now))):
        return None
    else:
        old, new = _written(recorded), _written(now)
        same = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
        start = max(0, same - _BEFORE)
        return f"at {where.lstrip('.')}\n  recorded: {_window(old, start)}\n  now:      {_window(new, start)}"
    return next(filter(None, (first_difference(old, new, inner) for inner, old, new in pairs)), None)


def describe_event(entry: Entry) -> str:
    """A few words that name an event in a message."""
    if entry["event"] == "tool":
        return f"a call of {entry['name']} with {_window(_written(entry['arguments']), 0)}"
    return "a model request" if entry["event"] == "request" else "the end of a run"


def _fits(recorded: str, now: str) -> bool:
    """Whether `now` is `recorded` with at most one word in place of each wildcard."""
    first, *others = WILDCARD.split(recorded)
    at = len(first)
    for number, part in enumerate(others, 1):
        found = now.rfind(part, at) if number == len(others) else now.find(part, at)
        if found < 0 or _SPACE.search(now, at, found):
            return False
        at = found + len(part)
    return now.startswith(first) and at == len(now)


def _written(value: Any) -> str:
    return "(nothing)" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def _window(text: str, start: int) -> str:
    return "…" * (start > 0) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)
