"""`RouterAgent`: rules first, then at most one choice by a model, then a default."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from portact import events
from portact.agents.attempt import attempt
from portact.agents.base import Agent
from portact.agents.choosing import Menu
from portact.agents.driver import Driver, Outcome, Question
from portact.agents.links import FunctionDriver, driver_for
from portact.agents.llm import LLM
from portact.agents.result import RunResult
from portact.agents.route import Route
from portact.core.budget import Limits
from portact.core.job import Job
from portact.core.log import logger
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError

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
        default: Any = None,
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
        self._menu = Menu(self.routes) if llm is not None else None
        self._default = _default_driver(default)

    async def _respond(self, run: Run, question: Question, wait: Waiter) -> RunResult:
        own = Run(self._limits, parent=run)
        routing = _Routing(self)
        first = await attempt(routing, own, question, wait)
        if first.outcome is not None or self._default is None or routing.driver is self._default:
            return first.result(run)
        logger.warning("%s failed (%s); the default answers", routing.name, own.stop_reason)
        run.emit(events.FallbackStarted, self._default.name, own.stop_reason)
        second = await attempt(self._default, Run(self._limits, parent=run), question, wait)
        return second.result(run, first.attempt)

    async def _choose(self, question: Question, wait: Waiter) -> Driver | None:
        menu = self._menu
        for route in self.routes:
            if (arguments := route._arguments(question.query)) is not None:
                if not route._missing:
                    return route._driver_with(arguments)
                menu = Menu([route])
                break
        if self.llm is not None and menu and (choice := await menu.choose(self.llm, question, wait)):
            return choice
        return self._default


class _Routing(Driver):
    """Chooses inside the attempt, so that a slow rule or model is under the deadline too."""

    reports = False

    def __init__(self, router: RouterAgent) -> None:
        super().__init__(router)
        self.driver: Driver | None = None

    @property
    def name(self) -> str:
        return super().name if self.driver is None else self.driver.name

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            self.driver = driver = await self.agent._choose(question, wait)
            if driver is None:
                run.refuse("rejected", _NO_ROUTE)
            tried = await attempt(driver, Run(parent=run), replace(question, options={}), wait)
            if tried.outcome is None:
                run.refuse(tried.attempt.stop_reason or "error", tried.attempt.error or _NO_ROUTE)
            run.last_reply = None  # It was the choice, not the answer.
            return tried.outcome

        return wait.job(work)


def _default_driver(default: Any) -> Driver | None:
    if not isinstance(default, str):
        return None if default is None else driver_for(default)

    def answer(query: str) -> str:
        return default

    answer.__name__ = "default"
    return FunctionDriver(answer, answer)
