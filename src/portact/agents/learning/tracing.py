"""Tracing a run's arguments: each comes from the question, from an earlier result, or from neither."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from portact.agents.learning.callers import Asker
from portact.agents.learning.example import Example, Filling, short_hash
from portact.agents.learning.known_route import SPELLINGS
from portact.agents.learning.made_calls import MadeCall
from portact.agents.learning.outlines import Outline, outline_of
from portact.agents.learning.words import CALENDAR_WORDS, SHORT_CALENDAR_WORDS, Words
from portact.agents.planning.step import PlanStep
from portact.agents.planning.step_refs import STEP, refs_in
from portact.calls.result_data import result_data
from portact.calls.spec import parameters_of
from portact.policies.grounded import grounded_names
from portact.schema.names import snake_case
from portact.text.mentions import Path, leaves, mentions, number_in
from portact.text.rendering import as_data
from portact.text.secret_names import is_secret_name
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit

MAX_CALLS = 20
_MOST_ARGUMENT_VALUES = 100
_MOST_RESULT_PARTS = 20_000
_LONGEST_CONSTANT = 2_000
_LEFT_OUT = "?"
_DATE_OR_TIME = re.compile(
    r"[0-9]{4}-[0-9]{2}|[0-9]:[0-9]{2}|[0-9][/.][0-9]{1,2}[/.][0-9]|[0-9]/[0-9]|^[0-9]{8,13}(\.|$)"
    r"|(?<![0-9])20[1-3][0-9]([01][0-9])?(?![0-9])"  # A year, perhaps with its month.
)
_TIME_NAMES = re.compile(
    r"(^|_)(date|datetime|time|timestamp|day|weekday|weekend|week|month|quarter|year|hour|today|since|until)"
    r"(?!_(format|zone|unit))(_|$)"
)


class Traced(NamedTuple):
    """A run as an example, and each step's result as JSON data."""

    example: Example
    results: dict[str, Any]


def definition_hash(action: BaseAction) -> str:
    """A hash of what a model is told of an action. What was learned holds only while it stays the same."""
    return short_hash([action.tool_description, parameters_of(action).schema])


def find_value(value: Any, words: Words, taken: set[int]) -> range | None:
    """The first words, outside `taken`, that spell the value. Its own letter case comes first."""
    spans = list(mentions(value, words.text))
    if isinstance(value, str):
        spans.sort(key=lambda span: words.text[span[0] : span[1]] != value)
        spans += mentions(number_in(value), words.text)
    for places in map(words.within, spans):
        is_free = places and taken.isdisjoint(places)
        if is_free and any(spell(words.between(places)) == value for spell in SPELLINGS.values()):
            return places
    return None


def trace(query: str, calls: Sequence[MadeCall], actions: Toolkit, asker: Asker) -> Traced:
    """Turn a run into a plan with a placeholder for each value from the question."""
    tracer = _Tracer(Words(query), actions, asker)
    for call in calls[:MAX_CALLS]:
        tracer.add(call)
    if len(calls) > MAX_CALLS:
        tracer.obstacles.append(f"it has more than {MAX_CALLS} calls")
    example = Example(
        query=query,
        steps=tracer.steps,
        values=tracer.values,
        tools=tracer.tools,
        obstacle=next(iter(tracer.obstacles), None),
        has_constants=tracer.has_constants,
        had_choice=picks_among_several(tracer.steps, tracer.results),
        outlines=outlines_of(
            tracer.steps, {id: data for id, data in tracer.results.items() if data is not None}
        ),
        caller=asker.label,
        caller_parts=sorted(asker.parts),
    )
    return Traced(example, tracer.results)


def outlines_of(steps: Sequence[PlanStep], results: Mapping[str, Any]) -> dict[str, Outline]:
    """The outline of each result from which the agent may have chosen a later step."""
    refs = [ref for step in steps for ref in refs_in(step.arguments)]
    return {
        step.id: outline_of(results[step.id], {ref.get("path", "") for ref in refs if ref[STEP] == step.id})
        for step in steps[:-1]
        if step.id in results
    }


def picks_among_several(steps: Sequence[PlanStep], results: Mapping[str, Any]) -> bool:
    """Whether some step takes one item of an earlier result's list, and that list has others."""
    for step in steps:
        for ref in refs_in(step.arguments):
            part = results.get(ref[STEP])
            for key in ref.get("path", "").split("."):
                if isinstance(part, list) and key.isdigit():
                    if len(part) > 1:
                        return True
                    part = next(iter(part), None)
                elif isinstance(part, dict):
                    part = part.get(key)
    return False


class _Tracer:
    """Traces the calls of one run, in order."""

    def __init__(self, words: Words, actions: Toolkit, asker: Asker) -> None:
        self._words, self._actions, self._asker = words, actions, asker
        self.steps: list[PlanStep] = []
        self.values: dict[str, Filling] = {}
        self.results: dict[str, Any] = {}
        self.tools: dict[str, str] = {}
        self.obstacles: list[str] = []
        self.has_constants = False
        self._parts: list[tuple[str, Path, Any]] = []  # Of the results so far, the latest first.
        self._parameters: set[str] = set()  # Of the earlier steps.
        self._taken: set[int] = set()

    def add(self, call: MadeCall) -> None:
        is_known = call.name in self._actions
        name = self._actions[call.name].name if is_known else call.name
        id = _unused(name[:100], {*self.results, *self.values})
        self.results[id] = result_data(call.result)
        if not is_known:
            self.tools[name] = ""
            self.obstacles.append(f"{name} is not one of the router's actions")
            self.steps.append(PlanStep(id=id, action=name))
            return
        action = self._actions[name]
        self.tools[name] = definition_hash(action)
        self.steps.append(PlanStep(id=id, action=name, arguments=self._arguments(id, action, call.arguments)))
        self._parameters.update(parameters_of(action).names)
        parts = islice(_parts(self.results[id], ()), _MOST_RESULT_PARTS)
        self._parts[:0] = [(id, path, part) for path, part in parts]

    def _arguments(self, id: str, action: BaseAction, sent: Mapping[str, Any]) -> dict[str, Any]:
        schema, traced = parameters_of(action).schema, {}
        given = {name: _as_declared(action, name, as_data(value)) for name, value in sent.items()}
        # The longest first, so that "New York" does not lose its words to "York".
        for name in sorted(given, key=lambda name: -len(str(given[name]))):
            declared, value = schema.get("properties", {}).get(name), given[name]
            default = declared.get("default") if isinstance(declared, dict) else None
            is_default = value == default and name not in schema.get("required", ())
            if not is_default or find_value(value, self._words, self._taken):
                traced[name] = self._source(id, action, (name,), value)
        return {name: traced[name] for name in given if name in traced}

    def _source(self, id: str, action: BaseAction, path: Path, value: Any) -> Any:
        """A placeholder, a link to a result, or a constant. A list or an object may have all three."""
        name = next(key for key in reversed(path) if isinstance(key, str))
        earlier = self.values.get(name)
        if earlier is not None and earlier.value == value:
            return {STEP: name}
        links = [(step, at) for step, at, part in self._parts if _is_same(part, value)]
        named = sorted((link for link in links if _fits(link[1], name)), key=lambda link: link[1][-1] != name)
        if named and all(isinstance(key, str) for key in named[0][1]):
            return _link(*named[0])
        if (places := find_value(value, self._words, self._taken)) is not None:
            return self._placeholder(id, path, places, value)
        for other, filling in self.values.items():
            if _is_same(filling.value, value):
                return {STEP: other}
        if named or (links and value and value is not True):
            return _link(*(named or links)[0])
        if not isinstance(value, dict | list):
            return self._constant(action, path, name, value)
        if STEP in value or len(list(islice(leaves(value), _MOST_ARGUMENT_VALUES))) == _MOST_ARGUMENT_VALUES:
            return self._refuse(action, name, "is too large or complex to trace")
        if isinstance(value, list):
            return [self._source(id, action, (*path, place), item) for place, item in enumerate(value)]
        return {key: self._source(id, action, (*path, key), item) for key, item in value.items()}

    def _placeholder(self, id: str, path: Path, places: range, value: Any) -> dict[str, str]:
        name = "_".join(map(str, path))
        if path[0] in self._parameters or name in self._actions:
            name = f"{id}_{name}"
        name = _unused(name, {*self.results, *self.values})
        is_in_deps = str(value).lower() in self._asker.values
        self.values[name] = Filling(start=places.start, stop=places.stop, value=value, is_in_deps=is_in_deps)
        self._taken.update(places)
        return {STEP: name}

    def _constant(self, action: BaseAction, path: Path, name: str, value: Any) -> Any:
        text, name_parts = str(value).lower(), snake_case(name).split("_")
        if isinstance(value, bytes) or len(text) > _LONGEST_CONSTANT:
            return self._refuse(action, name, "is binary, or too long to keep")
        is_quoted = text[:1].isalpha() and text in self._words.text.lower()  # As "next Jun." may be.
        if value is not None and not is_quoted and _may_be_from_clock(path, text):
            return self._refuse(action, name, "may come from the clock")
        if value is None or isinstance(value, bool):
            pass
        elif any(own == text or any(mentions(own, text)) for own in self._asker.values):
            return self._refuse(action, name, "comes from deps")
        elif any(isinstance(part, str) and any(mentions(value, part)) for _, _, part in self._parts):
            return self._refuse(action, name, "comes from inside the text of a result")
        elif name_parts[-1] in ("id", "ids") or name in grounded_names(action) or is_secret_name(name):
            return self._refuse(action, name, "is an id or a secret that the question does not give")
        self.has_constants = True
        return value

    def _refuse(self, action: BaseAction, name: str, reason: str) -> str:
        self.obstacles.append(f"the argument {name} of {action.name} {reason}")
        return _LEFT_OUT


def _as_declared(action: BaseAction, name: str, value: Any) -> Any:
    """Models write "41" for a number and 41 for a text. Runs should agree all the same."""
    types = parameters_of(action).types_of(name)
    if isinstance(value, str) and "string" not in types and (number := number_in(value)) is not None:
        return number
    if type(value) is int and "string" in types and not types & {"integer", "number"}:
        return str(value)
    return value


def _parts(data: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The data and every part of it that a `path` can name."""
    yield path, data
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            if key != "" and "." not in str(key):
                yield from _parts(item, (*path, key))


def _is_same(part: Any, value: Any) -> bool:
    if {type(part), type(value)} == {int, str}:
        return str(part) == str(value)
    return bool(part == value) and isinstance(part, bool) == isinstance(value, bool)


def _fits(path: Path, parameter: str) -> bool:
    """Whether a result's field is named as the parameter is, as `id` is for `customer_id`."""
    return bool(path) and isinstance(path[-1], str) and f"_{parameter}".endswith(f"_{path[-1]}")


def _link(step: str, path: Path) -> dict[str, str]:
    return {STEP: step, "path": ".".join(map(str, path))} if path else {STEP: step}


def _may_be_from_clock(path: Path, text: str) -> bool:
    words = Words(text).lower
    is_short_date = len(words) <= 3 and not SHORT_CALENDAR_WORDS.isdisjoint(words)
    if is_short_date or not CALENDAR_WORDS.isdisjoint(words) or _DATE_OR_TIME.search(text):
        return True
    return any(_TIME_NAMES.search(snake_case(str(key))) for key in path)


def _unused(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in candidates if each not in taken)
