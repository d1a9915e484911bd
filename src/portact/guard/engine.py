"""The engine, which runs every agent: it tries candidates in order until one answers or pauses.

The guard hands it an agent and its fallbacks, a router its routes and its default, and portact's own agents
only themselves. Limits, the ledger, the breaker, pauses and events are the same for all of them.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

from portact import events
from portact.concurrency.waiting import Waiter
from portact.errors import AgentStopped, ResumeError
from portact.guard.attempt import AnswerCheck, AttemptResult, build_result, run_attempt
from portact.guard.breaker import CircuitBreaker
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.ledger import Ledger
from portact.log import logger
from portact.run.budget import Limits
from portact.run.run import Run
from portact.text.rendering import render
from portact.types.results import Attempt, RunResult

_UNWIND_SECONDS = 0.05
_CLOSE_SECONDS = 0.75


class Candidate(NamedTuple):
    """An agent that may answer a request, with the rules that it runs under.

    Attributes:
        check: May reject its answer.
        breaker: Skips it while it keeps failing.
    """

    driver: Driver
    limits: Limits
    check: AnswerCheck | None = None
    breaker: CircuitBreaker | None = None


class _Started(NamedTuple):
    """A candidate that has been started, with its own run and the question as it was given it."""

    candidate: Candidate
    run: Run
    question: Question


class Request:
    """One request on its way through the candidates. It holds all that a paused request needs to go on.

    Args:
        run: The run of the whole request. Each candidate gets one of its own inside it.
        candidates: The next is taken only once the one before has been stopped.
    """

    def __init__(self, run: Run, question: Question, candidates: Iterable[Candidate]) -> None:
        self.run = run
        self._question = question
        self._candidates = iter(candidates)
        self._started: list[_Started] = []
        self._failed: list[AttemptResult] = []

    async def answer(self, wait: Waiter, resumed: Question | None = None) -> RunResult:
        """Try candidates until one answers or pauses. With `resumed`, the latest one goes on first."""
        outcome = None
        try:
            while resumed is not None or self._start_next():
                result = await self._try(self._started[-1], resumed, wait)
                if (outcome := result.outcome) is not None:
                    pause = (
                        Pause(self, resumed or self._started[-1].question, outcome)
                        if outcome.paused
                        else None
                    )
                    return build_result(self.run, [*self._failures, result.attempt], outcome, pause)
                self._failed.append(result)
                resumed = None
                if result.attempt.stop_reason == "blocked":  # A fallback would do what was refused.
                    return build_result(self.run, self._failures)
            logger.error("No agent answered: %s", "; ".join(map(_summary, self._failures)))
            return build_result(self.run, self._failures)
        finally:
            await self._close_conversations(outcome, wait)

    def prepare_resume(self, question: Question, paused: Outcome, answer: Any) -> Question:
        """The question with which the paused candidate goes on. Raises `ResumeError` for an unfit answer."""
        return self._started[-1].candidate.driver.resuming(question, paused, answer)

    def reopen(self) -> None:
        """Let the paused runs go on, with the budget and the time that they had left."""
        if isinstance(self.run.ledger, Ledger):
            self.run.ledger.note_resume()
        self.run.reopen()
        self._started[-1].run.reopen()

    @property
    def has_deadline(self) -> bool:
        """Whether any candidate so far has had a deadline."""
        return any(started.run.time_left is not None for started in self._started)

    @property
    def time_left(self) -> float | None:
        """The seconds until the latest candidate's deadline, if it has one."""
        return self._started[-1].run.time_left if self._started else None

    @property
    def _failures(self) -> list[Attempt]:
        return [result.attempt for result in self._failed]

    def _start_next(self) -> bool:
        """Set up the next candidate's run. Returns `False` if there is none left."""
        if (candidate := next(self._candidates, None)) is None:
            return False
        question, driver = self._question, candidate.driver
        if self._failed:
            self.run.check()
            last = self._failed[-1].attempt
            logger.warning("%s; falling back to %s", _summary(last), driver.name)
            self.run.emit(events.FallbackStarted, driver.name, last.stop_reason)
            history = self._started[0].candidate.driver.plain_history(question.history)
            question = replace(question, history=history, options={})
        run = Run(candidate.limits, parent=self.run, history=question.history, reports_tools=driver.reports)
        if self._failed:
            run.cancel_scope.fallback = len(self._failed), driver.name
        self._started.append(_Started(candidate, run, question))
        return True

    async def _try(self, started: _Started, resumed: Question | None, wait: Waiter) -> AttemptResult:
        (driver, _, check, breaker), run, question = started
        if breaker is None or resumed is not None:
            return await run_attempt(driver, run, resumed or question, wait, check)
        if (ticket := await breaker._admit(wait, run.cancel_scope.time_left)) is None:
            run.stop("circuit_open", "the agent has been failing, so it was not tried")
            return await run_attempt(driver, run, question, wait)
        succeeded = None  # A request that was cancelled or blocked says nothing about the agent's health.
        try:
            result = await run_attempt(driver, run, question, wait, check)
            if result.attempt.stop_reason != "blocked":
                succeeded = result.outcome is not None
            return result
        finally:
            await breaker._report(wait, ticket, succeeded, run.cancel_scope.time_left)

    async def _close_conversations(self, outcome: Outcome | None, wait: Waiter) -> None:
        """End the saved conversation of each stopped agent with what the user was told instead."""
        stopped = self._started if outcome is None else self._started[:-1]
        for index, (candidate, _, question) in enumerate(stopped):
            answer = None if outcome is None or outcome.paused else render(outcome.output)
            if (job := candidate.driver.settling(question, answer)) is None:
                continue
            # The agent's own last write should come before ours.
            unwinding: list[Future[Any]] = [result.ended for result in self._failed[index : index + 1]]
            await wait.until(*unwinding, timeout=_UNWIND_SECONDS)
            wait.start(job)  # Never cancelled, since a conversation that is half closed is unusable.
            await wait.until(job.future, timeout=_CLOSE_SECONDS)
            if not job.future.done() or job.future.exception() is not None:
                logger.warning("The saved conversation is not closed yet after a stop")


class Pause:
    """What a paused result carries, so that it can be resumed once."""

    def __init__(self, request: Request, question: Question, outcome: Outcome) -> None:
        self.request = request
        self._question, self._outcome = question, outcome
        self._unclaimed = threading.Lock()

    def claim(self, answer: Any) -> Question:
        """Reopen the request, and return the question to go on with. Raises `ResumeError` the second time."""
        question = self.request.prepare_resume(self._question, self._outcome, answer)
        if not self._unclaimed.acquire(blocking=False):
            raise ResumeError("This pause was resumed already. Use the result of that call.")
        self.request.reopen()
        return question

    def __reduce__(self) -> tuple[Any, ...]:
        """The run lives in this process, so a copy of its result cannot be resumed."""
        return type(None), ()


def _summary(failure: Attempt) -> str:
    """A provider's message may quote a key, so only our own messages are logged."""
    cause = failure.error if isinstance(failure.error, AgentStopped) else type(failure.error).__name__
    return f"{failure.agent} was given up ({failure.stop_reason}: {cause})"
