"""`RouteSelector`: the one request in which a router's model picks a route."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from portact.agents.route import Route
from portact.calls.spec import parameters_of
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError
from portact.guard.driver import Driver, Question
from portact.models.llm import LLM
from portact.schema.inline import inline
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.types.messages import Message

_NONE = "none"
_NO_ARGUMENTS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
_INSTRUCTIONS = f"""Choose the one route that serves the user's last message, and fill in its arguments.
Reply with JSON: {{"route": <name>, "arguments": {{...}}}}. If no route fits, choose "{_NONE}".

Routes:"""


class RouteSelector:
    """Has a model pick one of some routes and fill in its arguments, in one schema-constrained request."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes: dict[str, Route] = {}
        for number, route in enumerate(routes, 1):
            if not any(_same(route, other) for other in self._routes.values()):
                taken = route._name in self._routes or route._name == _NONE
                self._routes[f"{route._name}_{number}" if taken else route._name] = route
        shapes = {name: _shape(route) for name, route in self._routes.items()}
        lines = [f"- {n}: {r.description} Arguments: {render(shapes[n])}" for n, r in self._routes.items()]
        self._instructions = "\n".join([_INSTRUCTIONS, *lines])
        distinct = {render(shape): shape for shape in [*shapes.values(), _NO_ARGUMENTS]}
        self._schema: Schema = {
            "type": "object",
            "properties": {
                "route": {"type": "string", "enum": [*self._routes, _NONE]},
                "arguments": {"anyOf": list(distinct.values())},
            },
            "required": ["route", "arguments"],
            "additionalProperties": False,
        }

    def __len__(self) -> int:
        return len(self._routes)

    async def choose(self, llm: LLM, question: Question, wait: Waiter) -> Driver | None:
        """The driver of the chosen route, or `None` if the model finds that none fits."""
        system, user = (
            Message("system", self._instructions),
            Message.with_media("user", question.query, question.media),
        )
        return await llm._structured(
            [system, *_spoken(question.history), user], self._schema, self._read, wait
        )

    def _read(self, choice: Any) -> Driver | None:
        name = choice.get("route") if isinstance(choice, dict) else None
        if name == _NONE:
            return None
        if not isinstance(name, str) or name not in self._routes:
            raise ValueError(f'"route" must be one of: {", ".join([*self._routes, _NONE])}')
        route, arguments = self._routes[name], choice.get("arguments")
        if route._action is not None:
            try:
                parameters_of(route._action).bind(arguments)
            except ActionError as error:
                raise ValueError(str(error)) from None
        return route._driver_with(arguments)


def _same(route: Route, other: Route) -> bool:
    return route.target is other.target and route.description == other.description


def _spoken(history: Sequence[Any]) -> list[Message]:
    """The words of the earlier turns. Providers refuse tool calls in a request that offers no tools."""
    turns = [
        turn for turn in history if isinstance(turn, Mapping) and turn.get("role") in ("user", "assistant")
    ]
    return [Message(turn["role"], turn["content"]) for turn in turns if turn.get("content")]


def _shape(route: Route) -> Schema:
    action = route._action
    return _NO_ARGUMENTS if action is None else inline(parameters_of(action).exported(), action.name)
