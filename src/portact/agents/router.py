"""`RouterAgent`: rules first, then at most one choice by a model, then a default."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from portact.agents.route import Route
from portact.agents.route_selector import RouteSelector
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.agent import Agent
from portact.guard.agent_types import AgentLike
from portact.guard.attempt import run_attempt, start_run
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.drivers import FunctionDriver, driver_for
from portact.guard.engine import Candidate
from portact.models.llm import LLM
from portact.run.budget import Limits
from portact.run.run import Run

_NO_ROUTE = "no route fits the query"


class RouterAgent(Agent):
    """Sends each query to one route. It cannot loop, and its rules cost no model call.

    Args:
        routes: Their rules are tried in order.
        llm: If no rule fits, one schema-constrained call picks a route and fills its arguments.
        default: The answer if no route fits, or the fallback if one fails: a text, a function of the
            query, or an agent. With none, such a run fails.
        timeout: Seconds to choose a route and run it, and again for `default`.
    """

    def __init__(
        self,
        routes: Iterable[Route],
        llm: LLM | None = None,
        default: str | AgentLike | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        if not isinstance(routes, Iterable):
            raise DefinitionError("routes is a list. Write RouterAgent([Route(...)]).")
        if not isinstance(llm, LLM | None):
            raise DefinitionError(f'llm is a {type(llm).__name__}. Give an LLM("provider/model"), or none.')
        self.routes = list(routes)
        self.llm = llm
        self.default = default
        self._limits = Limits(timeout=timeout)
        for route in self.routes:
            if not isinstance(route, Route):
                raise DefinitionError(f"{route!r} is not a route. Wrap it in Route(...).")
            if llm is None and route.match is not None and route._missing:
                raise DefinitionError(
                    f"Route to {route._name!r}: nothing fills {', '.join(route._missing)}. "
                    "Add a named group for each, or give the router an llm."
                )
            if llm is None and route._target.needs_model:
                raise DefinitionError("A route's plan has a question for a model. Give the router an llm.")
        self._selector = RouteSelector(self.routes) if llm is not None else None
        self._default = _default_driver(default)

    def _candidates(self) -> Iterator[Candidate]:
        routing = _RoutingDriver(self)
        yield Candidate(routing, self._limits)
        if self._default is not None and routing.chosen is not self._default:
            yield Candidate(self._default, self._limits)

    async def _choose(self, run: Run, question: Question, wait: Waiter) -> Driver | None:
        """The first route whose rule fits, or the one that the model picks, or else the default."""
        selector = self._selector
        for route in self.routes:
            if (arguments := await route._arguments(question.query, wait)) is not None:
                if not route._missing:
                    return route._target.driver(arguments, self.llm)
                selector = RouteSelector([route])  # The model only has to fill in the arguments.
                break
        if self.llm is None or not selector:
            return self._default
        choice = await selector.choose(self.llm, run, question, wait)
        return self._default if choice is None else choice.route._target.driver(choice.arguments, self.llm)


class _RoutingDriver(Driver):
    """Chooses a route and runs it, for one request. So a slow rule or model is under the deadline too."""

    agent: RouterAgent
    reports = False

    def __init__(self, router: RouterAgent) -> None:
        super().__init__(router)
        self.chosen: Driver | None = None
        self._route_run: Run | None = None

    @property
    def name(self) -> str:
        return super().name if self.chosen is None else self.chosen.name

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            self.chosen = self.chosen or await self.agent._choose(run, question, wait)
            if self.chosen is None:
                run.refuse("rejected", _NO_ROUTE)
            run.answer_came_from(None)  # The model's reply was the choice of a route.
            if self._route_run is None:
                self._route_run = start_run(self.chosen, Limits(), run, "route")
            else:
                self._route_run.reopen()
            attempt, outcome, _ = await run_attempt(self.chosen, self._route_run, question, wait)
            if outcome is None:
                run.refuse(attempt.stop_reason or "error", attempt.error or _NO_ROUTE)
            return outcome

        return wait.job(work)

    def resuming(self, question: Question, paused: Outcome, answer: object) -> Question:
        assert self.chosen is not None, "only a chosen route can pause"
        return self.chosen.resuming(question, paused, answer)


def _default_driver(default: str | AgentLike | None) -> Driver | None:
    if not isinstance(default, str):
        return None if default is None else driver_for(default)

    def answer(query: str) -> str:
        return default

    answer.__name__ = "default"
    return FunctionDriver(answer, answer)
