"""`Route`: a destination of a router, and the rule that sends queries to it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

from portact.calls.path import ainvoke
from portact.calls.spec import parameters_of
from portact.concurrency.job import Job, is_async
from portact.concurrency.patterns import BoundedPattern
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.agent_types import AgentLike
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.drivers import driver_for, outcome_of
from portact.run.run import Run
from portact.schema.names import tool_name
from portact.tools.action import BaseAction

Arguments = dict[str, Any]
Rule = re.Pattern[str] | Callable[[str], Any] | None


class Route:
    """One destination of a `RouterAgent`.

    Args:
        target: An action, a function of the query, or an agent.
        match: A regular expression that is searched for in the query, or a predicate on the query. Named
            groups become an action's arguments. If one required text parameter is left, it gets the query.
            With no `match`, only the router's model can choose the route. A search that takes over a second
            of CPU time fails the routing, so that the router's `default` answers.
        description: What the router's model is told. By default, the target's own.
    """

    def __init__(
        self,
        target: BaseAction | AgentLike | Driver,
        match: str | re.Pattern[str] | Callable[[str], Any] | None = None,
        description: str | None = None,
    ) -> None:
        self.target: Any = target
        self.match, self._pattern = _compile_rule(match)
        self.description = description or _own_description(target)
        self._groups = list(self.match.groupindex) if isinstance(self.match, re.Pattern) else []
        self._action: BaseAction | None = None
        self._driver: Driver | None = None
        self._missing: list[str] = []  # The required parameters that only a model can fill.
        self._gets_query: str | None = None  # The parameter that is given the whole query.
        if isinstance(target, BaseAction):
            self._action, self._name = target, target.tool_name
            self._missing = self._unfilled_parameters(target)
            properties = target.parameters["properties"]
            if len(self._missing) == 1 and _is_free_text(properties.get(self._missing[0])):
                self._gets_query = self._missing.pop()
        else:
            self._driver = target if isinstance(target, Driver) else driver_for(target)
            self._name = tool_name(self._driver.name)

    def __repr__(self) -> str:
        return f"Route({self.target!r}, match={self.match!r})"

    async def _arguments(self, query: str, wait: Waiter) -> Arguments | None:
        """The arguments that the rule takes from `query`, or `None` if it does not fit."""
        arguments: Arguments = {self._gets_query: query} if self._gets_query else {}
        if self._pattern is None:
            return arguments if callable(self.match) and self.match(query) else None
        found = await self._pattern.asearch(query, wait)
        if found is None:
            return None
        return arguments | {name: text for name, text in found.groupdict().items() if text is not None}

    def _driver_with(self, arguments: Any) -> Driver:
        return self._driver or _ActionDriver(self.target, arguments)

    def _unfilled_parameters(self, action: BaseAction) -> list[str]:
        """The required parameters that no named group fills."""
        parameters = parameters_of(action)
        known = {name: name for name in parameters.names} | {a: n for n, a in parameters.aliases.items()}
        if unknown := [group for group in self._groups if group not in known]:
            raise DefinitionError(
                f"Route to {action.name!r}: the group {unknown[0]!r} is no parameter of it. "
                f"Name groups after: {', '.join(parameters.names) or 'nothing, as it has no parameters'}."
            )
        filled = {known[group] for group in self._groups}
        return [name for name in parameters.schema.get("required", ()) if name not in filled]


class _ActionDriver(Driver):
    """Answers by calling one action with fixed arguments."""

    reports = False

    def __init__(self, action: BaseAction, arguments: Any) -> None:
        super().__init__(action)
        self._arguments = arguments

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            output = await ainvoke(self.agent, self._arguments, wait=wait)
            run.answer_came_from(None)  # A reply that the action got from a model is not the answer.
            if output.ok and output.output_value is None:  # It took effect, which is no empty answer.
                return Outcome(output.note or f"{output.action_name} is done.", output)
            return outcome_of(run, output)

        return wait.job(work)


def _own_description(target: Any) -> str:
    description = getattr(target, "description", None)
    if not description and inspect.isroutine(target):
        description = inspect.getdoc(target)
    return description if isinstance(description, str) else ""


def _compile_rule(match: Any) -> tuple[Rule, BoundedPattern | None]:
    """The rule, with text compiled. For a regular expression, also the bounded form that is searched for."""
    if isinstance(match, str) or (isinstance(match, re.Pattern) and isinstance(match.pattern, str)):
        try:
            return re.compile(match), BoundedPattern(match)
        except re.error as error:
            raise DefinitionError(
                f"match {match!r} is no regular expression ({error}). Correct it."
            ) from None
    if match is None or (callable(match) and not is_async(match)):
        return match, None
    raise DefinitionError(f"match is {match!r}. Give a regular expression, or a sync predicate on the query.")


def _is_free_text(schema: Any) -> bool:
    return (
        isinstance(schema, dict) and schema.get("type") == "string" and not schema.keys() & {"enum", "format"}
    )
