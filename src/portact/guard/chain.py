"""The agent and its fallbacks, tried in order until one answers or pauses."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from portact import events
from portact.agents.attempt import Judge, Tried, attempt
from portact.agents.driver import Driver, Outcome, Question
from portact.agents.result import Attempt, RunResult, conclude
from portact.core.budget import Limits
from portact.core.log import logger
from portact.core.rendering import render
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import AgentStopped, DefinitionError
from portact.guard.breaker import CircuitBreaker
from portact.guard.ledger import Ledger

_UNWIND_SECONDS = 0.05
_SETTLE_SECONDS = 0.75


class Link(NamedTuple):
    driver: Driver
    limits: Limits
    judge: Judge | None = None


class Chain(NamedTuple):
    links: list[Link]
    breaker: CircuitBreaker | None

    async def start(self, run: Run, question: Question, wait: Waiter) -> RunResult:
        Ledger.keep(run)
        return await _Request(self, run, question).go(wait)


@dataclass
class _Request:
    """One query on its way down the chain. It holds all that a paused run needs to go on."""

    chain: Chain
    run: Run
    question: Question
    failed: list[Attempt] = field(default_factory=list)
    asked: list[Question] = field(default_factory=list)
    unwound: list[Future[Any]] = field(default_factory=list)

    async def go(self, wait: Waiter, resumed: tuple[Run, Question] | None = None) -> RunResult:
        outcome = None
        try:
            while len(self.failed) < len(self.chain.links):
                own, question = resumed or self._next()
                tried = await self._try(own, question, wait, is_new=resumed is None)
                if (outcome := tried.outcome) is not None:
                    pause = Pause(self, own, question, outcome) if outcome.paused else None
                    attempts = [*self.failed, tried.attempt]
                    return conclude(self.run, attempts, outcome.output, outcome.native, pause)
                self.unwound.append(tried.ended)
                self.failed.append(tried.attempt)
                resumed = None
            logger.error("No agent answered: %s", "; ".join(map(_summary, self.failed)))
            return conclude(self.run, self.failed)
        finally:
            await self._settle(outcome, wait)

    @property
    def link(self) -> Link:
        return self.chain.links[len(self.failed)]

    def _next(self) -> tuple[Run, Question]:
        question = self.question
        if self.failed:
            self.run.check()
            logger.warning("%s; falling back to %s", _summary(self.failed[-1]), self.link.driver.name)
            self.run.emit(events.FallbackStarted, self.link.driver.name, self.failed[-1].stop_reason)
            history = self.chain.links[0].driver.plain_history(question.history)
            question = replace(question, history=history, options={})
        self.asked.append(question)
        return Run(self.link.limits, parent=self.run, history=question.history), question

    async def _try(self, run: Run, question: Question, wait: Waiter, *, is_new: bool) -> Tried:
        link, breaker = self.link, self.chain.breaker
        work = partial(attempt, link.driver, run, question, wait, link.judge)
        if breaker is None or self.failed or not is_new:
            return await work()
        if (ticket := await breaker._admit(wait, link.limits.timeout)) is None:
            run.stop("circuit_open", AgentStopped("the agent has been failing, so it was not tried"))
            return await work()
        succeeded = None
        try:
            tried = await work()
            succeeded = tried.outcome is not None
            return tried
        finally:
            await breaker._report(wait, ticket, succeeded)

    async def _settle(self, outcome: Outcome | None, wait: Waiter) -> None:
        """Close the saved conversation of each agent that was given up with what the user was told."""
        for index, question in enumerate(self.asked if outcome is None else self.asked[:-1]):
            answer = None if outcome is None or outcome.paused else render(outcome.output)
            if job := self.chain.links[index].driver.settling(question, answer):
                # Its own last write should come before ours.
                await wait.until(*self.unwound[index : index + 1], timeout=_UNWIND_SECONDS)
                wait.start(job)  # Never cancelled: done late is better than done by half.
                await wait.until(job.future, timeout=_SETTLE_SECONDS)
                if not job.future.done() or job.future.exception() is not None:
                    logger.warning("The saved conversation is not closed yet after a stop")


class Pause:
    """What a paused result carries, so that it can be resumed once."""

    def __init__(self, request: _Request, own: Run, question: Question, outcome: Outcome) -> None:
        self.run = request.run
        self._request, self._own, self._question, self._outcome = request, own, question, outcome
        self._unused = threading.Lock()

    def answered(self, answer: Any, wait: Waiter) -> Callable[[], Awaitable[RunResult]]:
        question = self._request.link.driver.resuming(self._question, self._outcome, answer)
        if not self._unused.acquire(blocking=False):
            raise DefinitionError("This pause was resumed already. Use the result of that call.")
        Ledger.keep(self.run).note_resume()
        self.run.reopen()
        self._own.reopen()
        return partial(self._request.go, wait, (self._own, question))

    def __reduce__(self) -> tuple[Any, ...]:
        """The run lives in this process, so a copy of its result cannot be resumed."""
        return type(None), ()


def _summary(failure: Attempt) -> str:
    """A provider's message may quote a key, so only our own are logged."""
    cause = failure.error if isinstance(failure.error, AgentStopped) else type(failure.error).__name__
    return f"{failure.agent} was given up ({failure.stop_reason}: {cause})"
