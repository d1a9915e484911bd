"""The `llm=` tier: one small request in which a model picks among the nearest routes, and fills one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from portact.agents.learning.example import Example, Scalar
from portact.agents.learning.known_route import KnownRoute, pairs_of
from portact.agents.learning.tracing import find_value
from portact.agents.learning.words import LOGIC_WORDS, NEGATIONS, Words
from portact.concurrency.waiting import Waiter
from portact.models.llm import LLM
from portact.schema.names import tool_name
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.tools.toolkit import Toolkit
from portact.types.messages import Message

NEAREST = 6
_EXAMPLES = 2
_LONGEST_DESCRIPTION = 120
_NONE = "none"
_INSTRUCTIONS = f"""Choose the plan that answers the user's question, and copy its values from the question.
Reply with JSON: {{"choice": {{"plan": <name>, "values": {{...}}}}}}.
If no plan does all that is asked, the plan is "{_NONE}".

Plans:"""


class Choice(NamedTuple):
    """A route, and the values that fill it for one question."""

    route: KnownRoute
    values: dict[str, Scalar]


class Menu:
    """The request for one question, and the reading of its reply.

    Routes are listed in a fixed order with their first examples, and the question comes last. So a server
    that caches the start of a prompt has little to read.
    """

    def __init__(self, routes: Sequence[KnownRoute], words: Words, actions: Toolkit) -> None:
        self._words, self._actions = words, actions
        self._routes: dict[str, KnownRoute] = {}
        for number, route in enumerate(sorted(routes, key=lambda route: route.id), 1):
            name = tool_name(route.steps[-1].id)
            self._routes[f"{name}_{number}" if name in (*self._routes, _NONE) else name] = route
        lines = [line for name, route in self._routes.items() for line in self._describe(name, route)]
        self._messages = [Message("system", "\n".join([_INSTRUCTIONS, *lines])), Message("user", words.text)]
        options = [_option(name, _value_schemas(route)) for name, route in self._routes.items()]
        self._schema = _closed({"choice": {"anyOf": [*options, _option(_NONE, {})]}})

    async def ask(self, llm: LLM, wait: Waiter) -> Any:
        """The model's reply, for `read`."""
        return await llm._structured(
            self._messages, self._schema, lambda reply: reply, wait, is_in_prompt=True
        )

    def read(self, reply: Any) -> Choice | None:
        """The choice. `None` if the model declined, or gave a value that is not in the question."""
        match reply:
            case {"choice": {"plan": str(name), "values": dict(given)}} if name in self._routes:
                route = self._routes[name]
            case _:
                return None
        slots: dict[str, range] = {}
        stated = {name: value for name, value in given.items() if value not in (None, "")}
        for name in sorted(stated, key=lambda name: -len(str(stated[name]))):
            places = find_value(
                stated[name], self._words, {place for each in slots.values() for place in each}
            )
            if places is None or name not in route.placeholders:
                return None
            slots[name] = places
        if not route.is_filled_by(slots) or self._has_new_logic(route, self._words.masked(slots)):
            return None
        values = route.values_in(self._words, slots)
        return None if values is None else Choice(route, values)

    def _has_new_logic(self, route: KnownRoute, masked: list[str]) -> bool:
        """Small models miss a negation. Before a side effect, no new condition is left to them either."""
        is_read_only = all(self._actions[step.action or ""].read_only for step in route.steps)
        risky = NEGATIONS if is_read_only else LOGIC_WORDS
        return any(pair not in route.pairs and not risky.isdisjoint(pair) for pair in pairs_of(masked))

    def _describe(self, name: str, route: KnownRoute) -> list[str]:
        description = self._actions[route.steps[-1].action or ""].description.strip().partition("\n")[0]
        by_wording: dict[tuple[str, ...], Example] = {}
        for example in route.examples:
            by_wording.setdefault(tuple(example.words.masked(example.slots)), example)
            if len(by_wording) == _EXAMPLES:
                break
        shown = [f"  {render([each.query])[1:-1]} {render(each.arguments)}" for each in by_wording.values()]
        return [f"- {name}: {description[:_LONGEST_DESCRIPTION]}", *shown]


def _value_schemas(route: KnownRoute) -> dict[str, Schema]:
    """Strict providers need every key, so a placeholder that some runs lacked may be null."""
    schemas: dict[str, Schema] = {}
    for name in route.placeholders:
        value = next(each.values[name].value for each in route.examples if name in each.values)
        kind = "string" if isinstance(value, str) else "number"
        schemas[name] = {"type": kind if name in route.required else [kind, "null"]}
    return schemas


def _option(name: str, values: Mapping[str, Schema]) -> Schema:
    return _closed({"plan": {"type": "string", "enum": [name]}, "values": _closed(values)})


def _closed(properties: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": dict(properties),
        "required": [*properties],
        "additionalProperties": False,
    }
