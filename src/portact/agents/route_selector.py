"""`RouteSelector`: the one request in which a router's model picks a route."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from portact.agents.route import Route
from portact.agents.route_targets import NO_ARGUMENTS
from portact.concurrency.waiting import Waiter
from portact.guard.driver import Question
from portact.models.llm import LLM
from portact.run.run import Run
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.types.messages import Message

_NONE = "none"
_INSTRUCTIONS = f"""Choose the one route that serves the user's last message, and fill in its arguments.
Reply with JSON: {{"route": <name>, "arguments": {{...}}}}. If no route fits, choose "{_NONE}".

Routes:"""


class Choice(NamedTuple):
    """A route, and the arguments with which it answers one query."""

    route: Route
    arguments: Any


class RouteSelector:
    """Has a model pick one of some routes and fill in its arguments, in one schema-constrained request."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes: dict[str, Route] = {}
        for number, route in enumerate(routes, 1):
            if not any(_same(route, other) for other in self._routes.values()):
                taken = route._name in self._routes or route._name == _NONE
                self._routes[f"{route._name}_{number}" if taken else route._name] = route
        shapes = {name: route._target.schema() for name, route in self._routes.items()}
        lines = [f"- {n}: {r.description} Arguments: {render(shapes[n])}" for n, r in self._routes.items()]
        self._instructions = "\n".join([_INSTRUCTIONS, *lines])
        distinct = {render(shape): shape for shape in [*shapes.values(), NO_ARGUMENTS]}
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

    async def choose(self, llm: LLM, run: Run, question: Question, wait: Waiter) -> Choice | None:
        """The chosen route, or `None` if the model finds that none fits.

        A saved request keeps the model's reply. Asked again after a pause, it might choose another route.
        """
        journal, memo = run.journal, f"route:{run.path}"
        if journal is not None and (saved := journal.recall(memo)) is not None:
            return self._read(saved)

        def read(reply: Any) -> Choice | None:
            choice = self._read(reply)
            if journal is not None:
                journal.remember(memo, reply)
            return choice

        system = Message("system", self._instructions)
        user = Message.with_media("user", question.query, question.media)
        asked = [system, *_spoken(question.history), user]
        return await llm._structured(asked, self._schema, read, wait, is_in_prompt=True)

    def _read(self, choice: Any) -> Choice | None:
        name = choice.get("route") if isinstance(choice, dict) else None
        if name == _NONE:
            return None
        if not isinstance(name, str) or name not in self._routes:
            raise ValueError(f'"route" must be one of: {", ".join([*self._routes, _NONE])}')
        route, arguments = self._routes[name], choice.get("arguments")
        route._target.check_arguments(arguments)
        return Choice(route, arguments or {})


def _same(route: Route, other: Route) -> bool:
    return route.target is other.target and route.description == other.description


def _spoken(history: Sequence[Any]) -> list[Message]:
    """The words of the earlier turns. Providers refuse tool calls in a request that offers no tools."""
    turns = [
        turn for turn in history if isinstance(turn, Mapping) and turn.get("role") in ("user", "assistant")
    ]
    return [Message(turn["role"], turn["content"]) for turn in turns if turn.get("content")]
