"""`Route`: a destination of a router, and the rule that sends queries to it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from portact.agents.planning.plan import Plan
from portact.agents.route_reply import Wording
from portact.agents.route_targets import ActionTarget, AgentTarget, PlanTarget, Target
from portact.concurrency.job import is_async
from portact.concurrency.patterns import BoundedPattern
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.agent_types import AgentLike
from portact.guard.driver import Driver
from portact.tools.action import BaseAction

Arguments = dict[str, Any]
Rule = re.Pattern[str] | Callable[[str], Any] | None


class Route:
    """One destination of a `RouterAgent`.

    Args:
        target: An action, a `Plan`, a function of the query, or an agent.
        match: A regular expression that is searched for in the query, or a predicate on the query. Named
            groups become an action's arguments. If one required text parameter is left, it gets the query.
            With no `match`, only the router's model can choose the route. A search that takes over a second
            of CPU time fails the routing, so that the router's `default` answers.
        description: What the router's model is told. By default, the target's own.
        reply: Words the answer: a format string over the arguments and `result`, or a function, sync or
            async, whose parameters are named after some of them. A plan's also gets each step's value by id.
        error_reply: Makes an `ActionError` the answer, in place of a failure. It is written as `reply` is,
            with `error` for the message. It is never used for an internal error or an unknown outcome.
        actions: Those that a plan calls. In the plan, `{"$step": name}` with the name of a group, and of no
            step, is a placeholder for that group's text.
    """

    def __init__(
        self,
        target: BaseAction | Plan | AgentLike | Driver,
        match: str | re.Pattern[str] | Callable[[str], Any] | None = None,
        description: str | None = None,
        *,
        reply: Wording | None = None,
        error_reply: Wording | None = None,
        actions: Iterable[Any] | None = None,
    ) -> None:
        self.target: Any = target
        self.match, self._pattern = _compile_rule(match)
        self.description = description or _own_description(target)
        self._target = _as_target(target, actions, reply, error_reply)
        self._name = self._target.name
        self._groups = list(self.match.groupindex) if isinstance(self.match, re.Pattern) else []
        self._missing = self._target.unfilled(self._groups)  # The arguments that only a model can fill.
        self._gets_query: str | None = None  # The parameter that is given the whole query.
        if len(self._missing) == 1 and self._target.takes_query_as(self._missing[0]):
            self._gets_query = self._missing.pop()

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


def _as_target(
    target: Any, actions: Iterable[Any] | None, reply: Wording | None, error_reply: Wording | None
) -> Target:
    if isinstance(target, Plan):
        if actions is None:
            raise DefinitionError("A route to a plan needs the plan's actions. Pass actions=[...].")
        return PlanTarget(target, actions, reply, error_reply)
    if actions is not None:
        raise DefinitionError("Only a route to a Plan takes actions. Leave them out.")
    if isinstance(target, BaseAction):
        return ActionTarget(target, reply, error_reply)
    return AgentTarget(target, reply, error_reply)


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
