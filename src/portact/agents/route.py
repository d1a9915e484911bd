"""`Route`: where a query may go, and the rule that sends it there."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

from portact.agents.driver import Driver, Outcome, Question
from portact.agents.links import driver_for, outcome_of
from portact.core import call
from portact.core.action import BaseAction
from portact.core.job import Job, is_async
from portact.core.names import tool_name
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError

Arguments = dict[str, Any]


class Route:
    """One destination of a `RouterAgent`.

    Args:
        target: An action, a function of the query, or an agent.
        match: A regular expression that is searched for in the query, or a predicate on the query. Named
            groups become an action's arguments. If one required text parameter is left, it gets the query.
            With no `match`, only the router's model can choose the route.
        description: What the router's model is told. By default, the target's own.
    """

    def __init__(
        self,
        target: Any,
        match: str | re.Pattern[str] | Callable[[str], Any] | None = None,
        description: str | None = None,
    ) -> None:
        self.target = target
        self.match = _compiled(match)
        self._action = action = target if isinstance(target, BaseAction) else None
        self._driver = None if action else target if isinstance(target, Driver) else driver_for(target)
        self._name = tool_name(self._driver.name if self._driver else target.name)
        own = getattr(target, "description", None) or (
            inspect.getdoc(target) if inspect.isroutine(target) else ""
        )
        self.description = description or (own if isinstance(own, str) else "")
        self._groups = list(self.match.groupindex) if isinstance(self.match, re.Pattern) else []
        self._missing = self._left_by_the_rule(action) if action else []
        self._gets_query = None
        if (
            action
            and len(self._missing) == 1
            and _is_free_text(action.parameters["properties"].get(self._missing[0]))
        ):
            self._gets_query = self._missing.pop()

    def __repr__(self) -> str:
        return f"Route({self.target!r}, match={self.match!r})"

    def _arguments(self, query: str) -> Arguments | None:
        """`None` if the rule does not fit."""
        arguments: Arguments = {self._gets_query: query} if self._gets_query else {}
        if isinstance(self.match, re.Pattern):
            found = self.match.search(query)
            return found and arguments | {k: v for k, v in found.groupdict().items() if v is not None}
        return arguments if self.match is not None and self.match(query) else None

    def _driver_with(self, arguments: Any) -> Driver:
        return self._driver or _ActionDriver(self.target, arguments)

    def _left_by_the_rule(self, action: BaseAction) -> list[str]:
        parameters = action._parameters
        known = {name: name for name in parameters.names} | {a: n for n, a in parameters.aliases.items()}
        if unknown := [group for group in self._groups if group not in known]:
            raise DefinitionError(
                f"Route to {action.name!r}: the group {unknown[0]!r} is no parameter of it. "
                f"Name groups after: {', '.join(parameters.names) or 'nothing, as it has no parameters'}."
            )
        filled = {known[group] for group in self._groups}
        return [name for name in parameters.schema.get("required", ()) if name not in filled]


class _ActionDriver(Driver):
    reports = False

    def __init__(self, action: BaseAction, arguments: Any) -> None:
        super().__init__(action)
        self._arguments = arguments

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            output = await call.ainvoke(self.agent, self._arguments, wait=wait)
            run.last_reply = None  # What a model told the action is the action's own affair.
            if output.ok and output.output_value is None:  # It took effect, which is no empty answer.
                return Outcome(output.note or f"{output.action_name} is done.", output)
            return outcome_of(run, output)

        return wait.job(work)


def _compiled(match: Any) -> re.Pattern[str] | Callable[[str], Any] | None:
    if isinstance(match, str):
        try:
            return re.compile(match)
        except re.error as error:
            raise DefinitionError(
                f"match {match!r} is no regular expression ({error}). Correct it."
            ) from None
    if match is None or isinstance(match, re.Pattern) or (callable(match) and not is_async(match)):
        return match  # type: ignore[no-any-return]
    raise DefinitionError(f"match is {match!r}. Give a regular expression, or a sync predicate on the query.")


def _is_free_text(schema: Any) -> bool:
    return (
        isinstance(schema, dict) and schema.get("type") == "string" and not schema.keys() & {"enum", "format"}
    )
