"""`ProgressReport`: a last fallback that needs no model, and tells the user what has happened."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from portact.calls.outcomes import may_have_taken_effect
from portact.errors import DefinitionError
from portact.log import logger
from portact.run.run import current_run
from portact.schema.names import tool_name
from portact.schema.payload import as_dict
from portact.stores.keys import call_key
from portact.text.secret_names import is_secret_name
from portact.text.template import Template
from portact.types.records import CallOutcome, ToolCall

Wording = str | Callable[[dict[str, Any]], str] | None

_LONGEST_ARGUMENT = 30
_CERTAINTY: dict[CallOutcome, int] = {"not_done": 0, "unknown": 1, "done": 2}


class ProgressReport:
    """A fallback that lists the request's side effects: those done, those not done and those unknown.

    It shows no result and no error. A framework's own tools count as side effects, and equal calls are
    listed once.

    Args:
        actions: By an action's or tool's name, the words for a call of it: a format string over its
            arguments, or a function of the dict of them. `None` leaves its calls out. By default a call is
            given as its name and its short arguments.
        opening: The first sentence.
        done: The heading of the calls that took effect.
        not_done: The heading of those that failed, or that a person refused.
        unknown: The heading of those that may have taken effect.
        nothing: What is said if there is no call to list.
        closing: The last sentence.
    """

    def __init__(
        self,
        actions: Mapping[str, Wording] | None = None,
        *,
        opening: str = "Sorry, I could not finish your request.",
        done: str = "This was done:",
        not_done: str = "This was not done:",
        unknown: str = "This may or may not have been done, so please check before asking again:",
        nothing: str = "I have no record of any change.",
        closing: str = "",
    ) -> None:
        if not all(isinstance(text, str) for text in (opening, done, not_done, unknown, nothing, closing)):
            raise DefinitionError('The sentences of a ProgressReport are text. Give "" to leave one out.')
        if not isinstance(actions, Mapping | None):
            raise DefinitionError('actions is a dict, such as {"refund": "the refund of order {order}"}.')
        self._wordings = dict(_checked(name, wording) for name, wording in (actions or {}).items())
        self._opening, self._nothing, self._closing = opening, nothing, closing
        self._headings: dict[CallOutcome, str] = {"done": done, "not_done": not_done, "unknown": unknown}

    def __call__(self, query: str = "") -> str:
        """The report on the run in progress."""
        so_far = current_run()
        lines: dict[CallOutcome, list[str]] = {outcome: [] for outcome in self._headings}
        for call, outcome in _side_effects(so_far.tool_calls if so_far else ()):
            if words := self._words(call):
                lines[outcome].append(f"- {words}")
        sections = ["\n".join([self._headings[key], *listed]) for key, listed in lines.items() if listed]
        paragraphs = [self._opening, *(sections or [self._nothing]), self._closing]
        return "\n\n".join(paragraph.strip() for paragraph in paragraphs if paragraph)

    def _words(self, call: ToolCall) -> str | None:
        wording = self._wordings.get(_name(call))
        if wording is None:
            return None if _name(call) in self._wordings else _default_words(call)
        try:
            words = wording(_arguments(call))
        except Exception as error:  # The user must hear of the call all the same.
            logger.error("The words for %r could not be written (%s)", call.name, type(error).__name__)
            return _default_words(call)
        return words and " ".join(str(words).split())  # An argument must not add a line to the report.


class _SideEffect(NamedTuple):
    call: ToolCall
    outcome: CallOutcome


def _side_effects(calls: Iterable[ToolCall]) -> Iterable[_SideEffect]:
    """Each distinct call that may change something, with the furthest that any try of it came."""
    found: dict[str, _SideEffect] = {}
    names: set[str] = set()
    for call in calls:
        was_invalid = call.is_action and call.validated_arguments is None
        if was_invalid or not call.is_side_effect:
            continue
        key = call.effect_key or call_key(_name(call), _arguments(call))
        if call.is_repeat and key not in found and _name(call) in names:  # The same call, spelt otherwise.
            continue
        names.add(_name(call))
        outcome = _outcome(call)
        if key not in found or _CERTAINTY[outcome] > _CERTAINTY[found[key].outcome]:
            found[key] = _SideEffect(call, outcome)
    # A framework may pause a call before its action sees it. That record has no key to be matched by.
    made = {(_name(call), call.id) for call, _ in found.values() if call.status != "paused"}
    return [
        each
        for each in found.values()
        if each.call.status != "paused" or (_name(each.call), each.call.id) not in made
    ]


def _outcome(call: ToolCall) -> CallOutcome:
    if call.status == "ok":
        return "done"
    if call.status == "unknown":
        return "unknown"
    if call.status == "paused" or call.is_action:
        return "not_done"
    # A framework's own tool has failed. Only its exception can show that it had no effect.
    if isinstance(call.result, BaseException) and not may_have_taken_effect(call.result):
        return "not_done"
    return "unknown"


def _name(call: ToolCall) -> str:
    return tool_name(call.action_name or call.name)


def _arguments(call: ToolCall) -> dict[str, Any]:
    return dict(call.validated_arguments or as_dict(call.arguments))


def _default_words(call: ToolCall) -> str:
    arguments, sent = _arguments(call), as_dict(call.arguments)
    shown = [
        f"{name}: {value}" for name, value in arguments.items() if name in sent and _is_shown(name, value)
    ]
    words = _name(call) + (f" ({', '.join(shown)})" if shown else "")
    return " ".join(words.split())


def _is_shown(name: str, value: Any) -> bool:
    if not isinstance(value, str | int | float) or is_secret_name(name):
        return False
    return len(str(value)) <= _LONGEST_ARGUMENT


def _checked(name: Any, wording: Any) -> tuple[str, Callable[[dict[str, Any]], str] | None]:
    if not isinstance(name, str):
        raise DefinitionError(f"actions has the key {name!r}. Give the action's name.")
    if isinstance(wording, str):
        wording = Template(wording, f"The wording for {name!r}").fill
    if wording is not None and not callable(wording):
        raise DefinitionError(f"The wording for {name!r} is {wording!r}. Give text, a function or None.")
    return tool_name(name), wording
