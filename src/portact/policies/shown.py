"""What a person was shown of a call, so that their answer holds for that call and no other.

A framework starts a paused call again from the beginning. By then the model may have asked for something
else, and validation makes up ids and times afresh. The same call gets back the values that were shown.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from portact.calls.call import Call
from portact.calls.origin import SavedAnswer
from portact.calls.spec import parameters_of
from portact.errors import ActionError
from portact.run.run import Run
from portact.text.rendering import render

_UNSENT: Any = object()


@dataclass
class ShownCall:
    """A call that paused during a run. It must not refer to the run, which would then never be freed.

    Attributes:
        keys: A call that shares one of these is the same call.
        is_used: A call has taken the answer.
        result: What that call returned, if it succeeded.
    """

    call_id: str
    keys: set[tuple[Any, str]]
    arguments: dict[str, Any]
    is_used: bool = False
    result: Any = None


_by_run: WeakKeyDictionary[Run, dict[str, list[ShownCall]]] = WeakKeyDictionary()
_lock = threading.Lock()


def shown_calls(call: Call) -> list[ShownCall]:
    """The calls of the same action that have paused in this run. Outside a run, none are known."""
    if call.run is None:
        return []
    with _lock:
        return _by_run.setdefault(call.run, {}).setdefault(call.action.name, [])


def note_pause(call: Call) -> None:
    """Remember that a person is being shown `call`."""
    shown_calls(call).append(ShownCall(call.context.call_id, _keys(call), dict(call.arguments)))


def waiting_question(call: Call) -> ShownCall | None:
    """The open question about this very call, if it is starting again after a pause."""
    same_id = [shown for shown in shown_calls(call) if shown.call_id == call.context.call_id]
    if same_id and not same_id[-1].is_used and same_id[-1].keys & _keys(call):
        return same_id[-1]
    return None


def take_question(call: Call) -> tuple[ShownCall | None, bool]:
    """The question that an answer to `call` is for, and whether `call` is the first to take that answer."""
    earlier, keys = shown_calls(call), _keys(call)
    # Frameworks tie an answer to the call's id, but a call may also start again under a new one.
    candidates = [shown for shown in earlier if shown.call_id == call.context.call_id][-1:] or earlier
    matches = [shown for shown in candidates if shown.keys & keys]
    with _lock:
        for shown in matches:
            if not shown.is_used:
                shown.is_used = True
                return shown, True
    return (matches[-1] if matches else None), False


def restore_from_json(call: Call, answer: SavedAnswer) -> bool:
    """Give `call` the values in the answer's question. Returns `False` if that was about another call.

    A call that the person has edited gets back only the values that nobody sent.
    """
    question, is_edited = answer.question, answer.is_edited
    if not isinstance(question, Mapping) or question.get("action") != call.action.name:
        return False
    shown, now = question.get("arguments"), _as_json(call.arguments)
    if _is_equal(shown, now):
        return True
    if not isinstance(shown, Mapping) or shown.keys() != now.keys():
        return is_edited
    parameters = parameters_of(call.action)
    names = parameters.name_by_keyword
    sent, asked = parameters.as_sent(call.payload), call.comparable_arguments()
    again = now if is_edited else _as_json(parameters.bind(call.payload, call.scope))
    changes = {}
    for keyword in now:
        if _is_equal(shown[keyword], now[keyword]):
            continue
        has_generated = asked.get(keyword, _UNSENT) is not call.arguments[keyword]
        given = sent.get(names.get(keyword, keyword), _UNSENT)
        try:
            changes[keyword] = _patched(
                given, shown[keyword], now[keyword], again.get(keyword), has_generated
            )
        except _OtherValue:
            if not is_edited:
                return False
    _apply(call, changes, shown)
    return True


class _OtherValue(Exception):
    """The model asked for another value than the one that was shown."""


def _patched(sent: Any, shown: Any, now: Any, again: Any, has_generated: bool) -> Any:
    """What the model `sent`, with the `shown` value wherever validation made one up.

    Args:
        now: The validated value, as JSON data.
        again: The same from a second validation. Where the two differ, the value is made up.
        has_generated: A default factory filled in some part that was not sent.
    """
    values = (sent, shown, now, again)
    if all(isinstance(value, dict) for value in values) and shown.keys() == now.keys():
        return sent | {
            key: _patched(sent.get(key, _UNSENT), shown[key], now[key], again.get(key), has_generated)
            for key in now
            if not _is_equal(shown[key], now[key])
        }
    if all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1:
        return [_patched(sent[n], shown[n], now[n], again[n], has_generated) for n in range(len(now))]
    if _is_equal(shown, now):
        return sent
    if has_generated and (sent is _UNSENT or sent is None):
        return shown
    is_whole = sent is _UNSENT or not isinstance(now, dict | list)
    if is_whole and not _is_equal(now, again):
        return shown
    raise _OtherValue


def _apply(call: Call, changes: dict[str, Any], shown: Mapping[str, Any]) -> None:
    """Validate `changes` into the call. Raises `ActionError` unless that gives the values that were shown."""
    from pydantic import TypeAdapter

    with suppress(ActionError):
        call.edit(changes)
    arguments = dict(call.arguments)
    for keyword in changes:
        value = arguments[keyword]
        if not _is_equal(_as_json(value), shown[keyword]) and not isinstance(shown[keyword], dict | list):
            with suppress(Exception):  # A validator has changed it again, so it is only converted.
                arguments[keyword] = TypeAdapter(type(value)).validate_python(shown[keyword])
        if not _is_equal(_as_json(arguments[keyword]), shown[keyword]):
            raise ActionError(
                f"{call.action.name} did not run. The approved value of {keyword} cannot be rebuilt after a "
                "pause, so the action needs an approver."
            )
    call.restore(arguments)


def _keys(call: Call) -> set[tuple[Any, str]]:
    return {(call.scope, call.key), (call.scope, f"sent:{call.sent_key()}")}


def _as_json(value: Any) -> Any:
    return json.loads(render([value]))[0]


def _is_equal(first: Any, second: Any) -> bool:
    """Equality of JSON data, in which `true` is not `1`."""
    return json.dumps(first, sort_keys=True, default=str) == json.dumps(second, sort_keys=True, default=str)
