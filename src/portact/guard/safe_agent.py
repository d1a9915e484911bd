"""`SafeReactAgent`: any agent, bounded, with fallbacks behind it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from portact.amounts import check_amount
from portact.errors import AgentFailed, AgentPaused, DefinitionError
from portact.guard.acceptance import Acceptance
from portact.guard.agent import Agent
from portact.guard.agent_types import AgentLike
from portact.guard.breaker import CircuitBreaker
from portact.guard.driver import Driver
from portact.guard.drivers import FunctionDriver, driver_for
from portact.guard.engine import Candidate
from portact.models.clients import prepare_clients
from portact.run.budget import Limits
from portact.run.usage import load_prices
from portact.tools.action import BaseAction
from portact.types.results import RunResult

ErrorTypes = type[BaseException] | Iterable[type[BaseException]]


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
        blocked_by: Exception classes by which your own code refuses a request. Like a framework's guardrail,
            they end the run as `"blocked"`, and no fallback starts.
    """

    _takes_options = True

    def __init__(
        self,
        agent: AgentLike,
        max_steps: int | None = 5,
        timeout: float | None = 30,
        *,
        fallback: AgentLike | Sequence[AgentLike] | None = None,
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
        blocked_by: ErrorTypes = (),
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
        self.agent: Any = agent
        self._blocked_by = _error_types(blocked_by)
        self._chain = [Candidate(driver_for(agent), limits, Acceptance(required_tools, accept), breaker)]
        for driver in self._fallback_drivers(fallback):
            own_limits = limits if driver.reports else Limits()
            self._chain.append(Candidate(driver, replace(own_limits, timeout=fallback_timeout)))
        for candidate in self._chain:
            if isinstance(candidate.driver, FunctionDriver):  # It may well call a model, or an agent.
                prepare_clients(candidate.driver.agent)
        if any(candidate.driver.reports for candidate in self._chain):
            load_prices()

    def run_with_fallback(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """The answer of the agent or a fallback. Raises `AgentFailed` or `AgentPaused` if there is none."""
        return _output_or_raise(self.run(query, history=history, deps=deps, **options))

    async def arun_with_fallback(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """`run_with_fallback`, for async callers."""
        return _output_or_raise(await self.arun(query, history=history, deps=deps, **options))

    def router_fallback(self, query: str) -> Any:
        """Override this, sync or async, to answer when the agent and every `fallback` have failed."""
        raise NotImplementedError

    def _candidates(self) -> Iterable[Candidate]:
        return self._chain

    def _plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return self._chain[0].driver.plain_history(history)

    def _fallback_drivers(self, fallback: Any) -> list[Driver]:
        if fallback is None:
            fallback = []
        given = fallback if isinstance(fallback, list | tuple) else [fallback]
        drivers = [driver_for(each) for each in given]
        if type(self).router_fallback is not SafeReactAgent.router_fallback:
            drivers.append(FunctionDriver(self.router_fallback, self.router_fallback))
        return drivers


def _error_types(given: ErrorTypes) -> tuple[type[BaseException], ...]:
    kinds = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise DefinitionError(f"blocked_by is {given!r}. Give an exception class, or a tuple of them.")
    return kinds


def _output_or_raise(result: RunResult) -> Any:
    if result.status == "paused":
        raise AgentPaused("The run waits for a decision. Pass this error's result to resume().", result)
    if result.status == "failed":
        causes = (
            f"- {a.agent}: {a.stop_reason}: {type(a.error).__name__}: {a.error}" for a in result.attempts
        )
        raise AgentFailed("\n".join(["No agent answered.", *causes]), result) from result.error
    return result.output
