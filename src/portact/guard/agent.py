"""`SafeReactAgent`: any agent, bounded, with fallbacks behind it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from portact.agents.base import Agent, OnEvent, served
from portact.agents.driver import Driver, Question
from portact.agents.links import FunctionDriver, driver_for
from portact.agents.result import RunResult
from portact.core.action import BaseAction
from portact.core.budget import Limits, check_amount
from portact.core.metering import load_prices
from portact.core.run import Run
from portact.core.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import AgentFailed, AgentPaused, DefinitionError
from portact.guard.breaker import CircuitBreaker
from portact.guard.chain import Chain, Link, Pause
from portact.guard.clients import prepare_clients
from portact.guard.judge import Acceptance


class SafeReactAgent(Agent):
    """Bounds an agent of any framework, and falls back when it fails. The agent itself is not changed.

    A limit of `None` is no limit. A fallback that is a framework's agent gets the same limits afresh.

    Args:
        agent: A framework's agent, one of portact's, a function of the query, or an object with `run`.
        max_steps: Model requests.
        timeout: Seconds of wall-clock time for the agent, whatever hangs.
        fallback: Any such agent, or a list of them to try in order. Or override `router_fallback`.
        fallback_timeout: Seconds for each fallback.
        max_tokens: Input and output tokens. Once they are spent, no further request or tool starts.
        max_cost: US dollars, likewise. A model of unknown price stops the run, unless `prices` is given.
        prices: US dollars per million input tokens, and per million output tokens.
        max_tool_calls: Tool calls in all. A turn that would pass the limit runs none of its calls.
        max_calls_per_tool: One limit for every tool, or a limit by name.
        max_repeats: Identical calls with an unchanged result. One more is a loop.
        required_tools: Names or actions. An answer is rejected unless each of them succeeded.
        accept: A predicate on the `RunResult`, sync or async, that may reject the agent's answer.
        breaker: Skips the agent while it keeps failing.
    """

    _takes_options = True

    def __init__(
        self,
        agent: Any,
        max_steps: int | None = 5,
        timeout: float | None = 30,
        *,
        fallback: Any = None,
        fallback_timeout: float | None = 30,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        prices: tuple[float, float] | None = None,
        max_tool_calls: int | None = None,
        max_calls_per_tool: int | Mapping[str, int] | None = None,
        max_repeats: int | None = 3,
        required_tools: Iterable[str | BaseAction] = (),
        accept: Callable[[RunResult], Any] | None = None,
        breaker: CircuitBreaker | None = None,
    ) -> None:
        limits = Limits(
            max_steps=max_steps,
            timeout=timeout,
            max_tokens=max_tokens,
            max_cost=max_cost,
            prices=prices,
            max_tool_calls=max_tool_calls,
            max_calls_per_tool=max_calls_per_tool,
            max_repeats=max_repeats,
        )
        check_amount("fallback_timeout", fallback_timeout)
        if breaker is not None and not isinstance(breaker, CircuitBreaker):
            raise DefinitionError(f"breaker is {breaker!r}. Give a CircuitBreaker().")
        self.agent = agent
        self._driver = driver_for(agent)
        links = [Link(self._driver, limits, Acceptance(required_tools, accept))]
        for driver in self._fallback_drivers(fallback):
            shared = limits if driver.reports else Limits()
            links.append(Link(driver, replace(shared, timeout=fallback_timeout)))
        self._chain = Chain(links, breaker)
        for link in links:
            if isinstance(link.driver, FunctionDriver):  # It may well call a model, or an agent.
                prepare_clients(link.driver.agent)
        if any(link.driver.reports for link in links):
            load_prices()

    def run_with_fallback(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """The answer of the agent or a fallback. Raises `AgentFailed` or `AgentPaused` if there is none."""
        return _answer(self.run(query, history=history, deps=deps, **options))

    async def arun_with_fallback(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """`run_with_fallback`, for async callers."""
        return _answer(await self.arun(query, history=history, deps=deps, **options))

    def resume(self, paused: RunResult, answer: Any = None, *, on_event: OnEvent | None = None) -> RunResult:
        """Carry a paused run on, with the budget that it had left. The pause itself costs no time.

        Args:
            paused: The result whose status is `"paused"`. It can be resumed once.
            answer: `True` or `False` for every pending approval, or what the framework takes: a value or
                `Command` for LangGraph, `DeferredToolResults` for Pydantic AI.
        """
        return complete(self._resume(paused, answer, BLOCKING, on_event))

    async def aresume(
        self, paused: RunResult, answer: Any = None, *, on_event: OnEvent | None = None
    ) -> RunResult:
        """`resume`, for async callers."""
        return await self._resume(paused, answer, AWAITING, on_event)

    def router_fallback(self, query: str) -> Any:
        """Override this, sync or async, to answer when the agent and every `fallback` have failed."""
        raise NotImplementedError

    async def _respond(self, run: Run, question: Question, wait: Waiter) -> RunResult:
        return await self._chain.start(run, question, wait)

    async def _resume(
        self, paused: RunResult, answer: Any, wait: Waiter, on_event: OnEvent | None = None
    ) -> RunResult:
        pause = getattr(paused, "_pause", None)
        if not isinstance(pause, Pause):
            raise DefinitionError("Only a guard's result whose status is 'paused' can be resumed.")
        return await served(pause.run, pause.answered(answer, wait), on_event)

    def _fallback_drivers(self, fallback: Any) -> list[Driver]:
        given = fallback if isinstance(fallback, list | tuple) else [] if fallback is None else [fallback]
        drivers = [driver_for(each) for each in given]
        if type(self).router_fallback is not SafeReactAgent.router_fallback:
            drivers.append(FunctionDriver(self.router_fallback, self.router_fallback))
        return drivers


def _answer(result: RunResult) -> Any:
    if result.status == "paused":
        raise AgentPaused("The run waits for a decision. Pass this error's result to resume().", result)
    if result.status == "failed":
        causes = (
            f"- {a.agent}: {a.stop_reason}: {type(a.error).__name__}: {a.error}" for a in result.attempts
        )
        raise AgentFailed("\n".join(["No agent answered.", *causes]), result) from result.error
    return result.output
