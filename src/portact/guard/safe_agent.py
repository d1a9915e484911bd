"""`SafeReactAgent`: any agent, bounded, with fallbacks behind it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from portact.amounts import check_amount
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import AgentFailed, AgentPaused, DefinitionError, ResumeError
from portact.guard.acceptance import Acceptance
from portact.guard.agent import Agent, Query
from portact.guard.agent_types import AgentLike
from portact.guard.breaker import CircuitBreaker
from portact.guard.driver import Driver, Question
from portact.guard.drivers import FunctionDriver, driver_for
from portact.guard.engine import Candidate, Request
from portact.guard.saved.request import Claim, KeptDeps, SavedRequest
from portact.guard.saved.resuming import answered_pause, pending_approvals
from portact.guard.saved.storage import RequestStore, digest
from portact.guard.shortcut import Learner
from portact.run.budget import Limits
from portact.run.usage import load_prices
from portact.stores.base import Store
from portact.tools.action import BaseAction
from portact.types.records import PendingApproval
from portact.types.results import RunResult

_DAY = 86_400.0
_LONGEST_STORE_WAIT = 5.0
_SHORTEST_WORKER_WAIT = 10.0  # Longer than the lease of a worker that has died.
_WITHOUT_TIMEOUT = 600.0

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
        output_type: The type of every answer, a fallback's too. An answer is validated into it, from JSON if
            it is text. One that does not fit is rejected, and the next fallback is tried.
        breaker: Skips the agent while it keeps failing.
        blocked_by: Exception classes by which your own code refuses a request. Like a framework's guardrail,
            they end the run as `"blocked"`, and no fallback starts.
        learn: A `LearnedRouter`. It is taught each run that the agent answers, and answers first when it is
            sure, under the same limits and checks. If its plan fails, the agent takes over.
        store: Saves pauses, so that any agent can pause and any worker can resume. It also lets `run` take
            a `request_id`, with which a request that is sent again repeats no effect.
        scope: A function of `deps` that gives text or a number, such as a tenant's id. A `request_id` and
            a pause's token hold only in the scope that they came from, and so does what is learned.
        name: Keeps this guard's ids and tokens apart from those of other guards on the same store.
        pause_ttl: Seconds after which a saved pause expires.
        request_ttl: Seconds for which a `request_id` and its result are kept.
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
        output_type: Any = None,
        breaker: CircuitBreaker | None = None,
        blocked_by: ErrorTypes = (),
        learn: Learner | None = None,
        store: Store | None = None,
        scope: Callable[[Any], Any] | None = None,
        name: str | None = None,
        pause_ttl: float = _DAY,
        request_ttl: float = _DAY,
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
        if not isinstance(required_tools, str | BaseAction):
            required_tools = list(required_tools or ())
        acceptance = Acceptance(required_tools, accept, output_type)
        fallback_check = Acceptance(output_type=output_type)
        self._chain = [Candidate(driver_for(agent), limits, acceptance, breaker)]
        for driver in self._fallback_drivers(fallback, scope):
            own_limits = limits if driver.reports else Limits()
            self._chain.append(
                Candidate(driver, replace(own_limits, timeout=fallback_timeout), fallback_check)
            )
        if any(candidate.driver.reports for candidate in self._chain):
            load_prices()
        self.name = name
        self._output_type = self._chain[0].driver.output_type if output_type is None else output_type
        if not isinstance(learn, Learner | None):
            raise DefinitionError(f"learn is a {type(learn).__name__}. Give a LearnedRouter(actions).")
        self._learner = None if learn is None else learn._for_guard(scope)
        if learn is not None:  # Its plan has half the time, so that the agent can still take over.
            check = Acceptance(required_tools, accept, self._output_type)
            self._learner_rules = Candidate(
                self._chain[0].driver, replace(limits, timeout=timeout and timeout / 2), check
            )
        self._storage = _request_store(self._chain, store, scope, name, pause_ttl, request_ttl)

    def run_with_fallback(
        self, query: Query, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """The answer of the agent or a fallback. Raises `AgentFailed` or `AgentPaused` if there is none."""
        return _output_or_raise(self.run(query, history=history, deps=deps, **options))

    async def arun_with_fallback(
        self, query: Query, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Any:
        """`run_with_fallback`, for async callers."""
        return _output_or_raise(await self.arun(query, history=history, deps=deps, **options))

    def pending(self, token: str, *, deps: Any = None) -> list[PendingApproval]:
        """What a saved pause waits for: nothing, once it has been resumed. Raises `ResumeError` if stale.

        With `deps`, the token must belong to their scope. Without them, whoever has the token may look.
        """
        return complete(pending_approvals(self._required_storage(), token, deps, BLOCKING))

    async def apending(self, token: str, *, deps: Any = None) -> list[PendingApproval]:
        """`pending`, for async callers."""
        return await pending_approvals(self._required_storage(), token, deps, AWAITING)

    def router_fallback(self, query: str) -> Any:
        """Override this, sync or async, to answer when the agent and every `fallback` have failed."""
        raise NotImplementedError

    def _candidates(self) -> Iterable[Candidate]:
        return self._chain

    def _first_driver(self) -> Driver:
        return self._chain[0].driver

    def _check(self, question: Question) -> None:
        driver, options = self._first_driver(), dict(question.options)
        if self._storage is not None:
            request_id = options.pop("request_id", None)
            if request_id is not None and not (isinstance(request_id, str) and request_id):
                raise DefinitionError(f"request_id is {request_id!r:.60}. Give text that is not empty.")
        elif "request_id" in options and driver.reports:
            raise DefinitionError("request_id needs a guard with a store. Pass store= to SafeReactAgent.")
        driver.check_question(replace(question, options=options))

    def _request(self, question: Question) -> Request:
        return self._with_shortcut(self._new_request(question), question)

    def _with_shortcut(self, request: Request, question: Question) -> Request:
        """Add the learner, unless the framework's keywords may name a conversation or change the agent."""
        if self._learner is None or question.options.keys() - {"request_id"} or question.progress:
            return request
        if self._first_driver().stored_history(question) is None:
            asked = replace(question, deps=request.run.deps)
            shortcut = self._learner._shortcut(asked, wants_text=self._output_type in (None, str))
            if shortcut is not None:
                request.take_shortcut(shortcut, self._learner_rules)
        return request

    def _new_request(self, question: Question) -> Request:
        if self._storage is None:
            return super()._request(question)
        options = dict(question.options)
        request_id = options.pop("request_id", None)
        question = replace(question, options=options)
        run = self._new_run(question)
        if request_id is None and run.journal is not None:  # It is part of a request that is saved.
            return Request(run, question, self._chain)
        claim = None if request_id is None else Claim(digest(self._storage.owner(run.deps), request_id))
        return SavedRequest(run, question, self._chain, self._storage, claim, self._output_type)

    async def _reopen(
        self, paused: RunResult | str, answer: Any, deps: Any, options: dict[str, Any], wait: Waiter
    ) -> tuple[Request, Question | None]:
        token = paused if isinstance(paused, str) else getattr(paused, "token", None)
        if self._storage is None or token is None:
            return await super()._reopen(paused, answer, deps, options, wait)
        if deps is None and isinstance(paused, RunResult) and isinstance(paused._pause, KeptDeps):
            deps = paused._pause.deps
        drivers = [candidate.driver for candidate in self._chain]
        pause = await answered_pause(self._storage, drivers, token, answer, deps, wait)
        question = Question(pause.query, pause.history, deps, pause.options | options, media=pause.media)
        run, claim = self._new_run(question), Claim(digest(token), pause)
        request = SavedRequest(run, question, self._chain, self._storage, claim, self._output_type)
        return self._with_shortcut(request, question), None

    def _required_storage(self) -> RequestStore:
        if self._storage is None:
            raise ResumeError("This guard has no store, and so no saved pauses. Pass it store=.")
        return self._storage

    def _fallback_drivers(self, fallback: Any, scope: Callable[[Any], Any] | None) -> list[Driver]:
        if fallback is None:
            fallback = []
        given = fallback if isinstance(fallback, list | tuple) else [fallback]
        drivers = [
            driver_for(each._for_guard(scope) if isinstance(each, Learner) else each) for each in given
        ]
        if type(self).router_fallback is not SafeReactAgent.router_fallback:
            drivers.append(FunctionDriver(self.router_fallback, self.router_fallback))
        return drivers


def _request_store(
    chain: Sequence[Candidate], store: Any, scope: Any, name: Any, pause_ttl: float, request_ttl: float
) -> RequestStore | None:
    check_amount("pause_ttl", pause_ttl)
    check_amount("request_ttl", request_ttl)
    if not isinstance(name, str | None):
        raise DefinitionError(f"name is a {type(name).__name__}. Give text.")
    if scope is not None and (store is None or not callable(scope)):
        raise DefinitionError("A guard's scope is a function of deps, and needs a store=.")
    if store is None:
        return None
    if not isinstance(store, Store):
        raise DefinitionError(f"store is a {type(store).__name__}. Give a SQLiteStore or a RedisStore.")
    timeouts = [candidate.limits.timeout or _WITHOUT_TIMEOUT for candidate in chain]
    return RequestStore(
        store=store,
        name=name or "",
        scope=scope,
        pause_ttl=pause_ttl or _DAY,
        request_ttl=request_ttl or _DAY,
        store_timeout=min(_LONGEST_STORE_WAIT, timeouts[0] / 2),
        worker_timeout=max(_SHORTEST_WORKER_WAIT, sum(timeouts)),
    )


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
