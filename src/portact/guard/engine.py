"""The engine, which runs every agent: it tries candidates in order until one answers or pauses.

The guard hands it an agent and its fallbacks, a router its routes and its default, and portact's own agents
only themselves. Limits, the ledger, the breaker, pauses and events are the same for all of them.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

from portact import events
from portact.concurrency.waiting import Waiter
from portact.errors import ResumeError
from portact.guard.attempt import AnswerCheck, AttemptResult, build_result, run_attempt, start_run
from portact.guard.breaker import CircuitBreaker
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.ledger import Ledger
from portact.guard.saved.results import attempt_from_data, attempt_to_data, error_summary
from portact.guard.shortcut import Shortcut
from portact.guard.transcript import Transcript, as_messages, own_calls
from portact.log import logger
from portact.run.budget import Limits
from portact.run.journal import ROOT, Suspended
from portact.run.observers import Listener
from portact.run.run import Run
from portact.run.state import RunState
from portact.stores.codec import is_plain_data
from portact.text.rendering import render
from portact.types.messages import Message
from portact.types.records import ToolCall
from portact.types.results import Attempt, RunResult

_UNWIND_SECONDS = 0.05
_CLOSE_SECONDS = 0.75
_READ_SECONDS = 5.0
_ROOM_FOR_PROGRESS = 100_000  # In characters. The agent may have failed because its results were too long.

_ENDED: Future[None] = Future()
_ENDED.set_result(None)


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
        self._stored_history: list[dict[str, Any]] = []
        self._shortcut: Shortcut | None = None
        self._shortcut_rules: Candidate | None = None  # Until the shortcut has been asked.
        self._is_on_shortcut = False
        self._shortcut_calls: list[ToolCall] = []  # Those of a failed plan that has had a side effect.
        self._seconds_spent = 0.0  # On this request before its first agent started, whose time it counts as.
        run.transcribe_with(self._transcript)

    def take_shortcut(self, shortcut: Shortcut, rules: Candidate) -> None:
        """Let `shortcut` answer first, under the limits and the check of `rules`, and teach it otherwise."""
        self._shortcut, self._shortcut_rules = shortcut, rules

    async def answer(self, wait: Waiter, resumed: Question | None = None) -> RunResult:
        """Try candidates until one answers or pauses. With `resumed`, the latest one goes on first."""
        result = None
        try:
            while resumed is not None or await self._start_shortcut(wait) or await self._start_next(wait):
                started = self._started[-1]
                result = _recalled(started) or await self._try(started, resumed, wait)
                _remember(started.run, result)
                if (outcome := result.outcome) is not None:
                    self._teach(started.run, outcome, is_resumed=resumed is not None)
                    return self._result(result, outcome, resumed or started.question)
                resumed = None
                if self._is_on_shortcut and result.attempt.stop_reason != "blocked":
                    self._leave_shortcut(result.attempt)
                    continue
                self._failed.append(result)
                if result.attempt.stop_reason == "blocked":  # A fallback would do what was refused.
                    self.run.note_denied_call()  # So would that of a guard around this one.
                    break
            else:
                logger.error("No agent answered: %s", "; ".join(map(_summary, self._failures)))
            return build_result(self.run, self._failures, before=self._conversation_before)
        finally:
            await self._close_conversations(result, wait)

    def empty_result(self) -> RunResult:
        """The result of a request that no agent has worked on."""
        return build_result(self.run, [Attempt(agent=self.run.agent)], before=self._conversation_before)

    def listen(self, listener: Listener) -> None:
        """Send `listener` the request's events, those of a candidate that has paused included."""
        for run in self._open_runs():
            run.listen(listener)

    def start_streaming(self) -> None:
        """Have models stream their text from now on."""
        for run in self._open_runs():
            run.start_streaming()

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

    def _open_runs(self) -> list[Run]:
        return [self.run, *(started.run for started in self._started[-1:])]

    def _result(self, result: AttemptResult, outcome: Outcome, question: Question) -> RunResult:
        is_saved_pause = outcome.paused and self.run.is_waiting
        if is_saved_pause and self.run.path != ROOT:  # The saved request around this one pauses as a whole.
            raise Suspended
        pause = Pause(self, question, outcome) if outcome.paused and not is_saved_pause else None
        attempts = [*self._failures, result.attempt]
        built = build_result(self.run, attempts, outcome, pause, self._conversation_before)
        is_learned = self._started[-1].candidate.driver.is_learned or (
            isinstance(outcome.native, RunResult) and outcome.native.learned
        )
        return replace(built, learned=True) if is_learned else built

    async def _start_shortcut(self, wait: Waiter) -> bool:
        """Set up the shortcut's run, if it is its turn and it has a plan."""
        rules, self._shortcut_rules = self._shortcut_rules, None
        if rules is None or self._shortcut is None:
            return False
        asked_at = time.monotonic()
        driver = await self._shortcut.driver(self.run, wait)
        self._seconds_spent += time.monotonic() - asked_at
        if driver is not None:
            run = start_run(driver, rules.limits, self.run, "learned")
            self._started.append(_Started(rules._replace(driver=driver), run, self._question))
            self._is_on_shortcut = True
        return self._is_on_shortcut

    def _leave_shortcut(self, attempt: Attempt) -> None:
        """Go on as if the agent came first. It is told of a side effect, which the ledger does not repeat."""
        logger.info("%s; the agent takes over", _summary(attempt))
        calls = self._started.pop().run.tool_calls
        if any(call.is_side_effect and call.status in ("ok", "unknown") for call in calls):
            self._shortcut_calls, self._shortcut = list(calls), None  # The rest of a run is no example.
        self._is_on_shortcut = False
        self._seconds_spent += attempt.seconds

    def _teach(self, run: Run, outcome: Outcome, *, is_resumed: bool) -> None:
        """Show the shortcut an answer of the first agent's own. A fallback's run is no example."""
        if self._shortcut is None or self._is_on_shortcut or self._failed or outcome.paused:
            return
        inner = outcome.native
        is_second_hand = isinstance(inner, RunResult) and (inner.learned or inner.status != "answered")
        if not is_second_hand and not run.has_denied_call:
            was_paused = is_resumed or (run.journal is not None and bool(run.journal.answered))
            calls = own_calls(run.tool_calls, run.depth)
            self._shortcut.teach(calls, list(run.steps), outcome.output, was_paused=was_paused)

    def _plain_history(self) -> list[Any]:
        """All the earlier turns as dicts, those in the first agent's own saved conversation included."""
        history = self._question.history
        if self._started:
            history = self._started[0].candidate.driver.plain_history(history)
        return [*self._stored_history, *history]

    def _conversation_before(self) -> list[Message]:
        turns = [turn for turn in self._plain_history() if isinstance(turn, Mapping)]
        return [*map(Message.from_dict, turns), *self._question.new_messages]

    def _transcript(self, state: RunState) -> Transcript:
        return Transcript(self._conversation_before, state.steps, state.tool_calls, self.run.depth, (), None)

    async def _start_next(self, wait: Waiter) -> bool:
        """Set up the next candidate's run. Returns `False` if there is none left."""
        if (candidate := next(self._candidates, None)) is None:
            return False
        question, driver = self._question, candidate.driver
        if self._failed:
            self.run.check()
            last = self._failed[-1].attempt
            logger.warning("%s; falling back to %s", _summary(last), driver.name)
            self.run.emit(events.FallbackStarted, driver.name, last.stop_reason)
            question = self._question_for_fallback()
        elif self._shortcut_calls:
            question = self._question_for_fallback()
        run = start_run(driver, candidate.limits, self.run, str(len(self._started)), question.history)
        self._started.append(_Started(candidate, run, question))
        if self._failed:
            run.cancel_scope.fallback = len(self._failed), driver.name
        else:
            run.cancel_scope.spend(self._seconds_spent)
            await self._read_stored_history(driver, run, wait)
        return True

    def _question_for_fallback(self) -> Question:
        """The question, with the whole conversation and the calls that the stopped agents made."""
        calls = self._shortcut_calls + [call for started in self._started for call in started.run.tool_calls]
        made = as_messages(own_calls(calls, self.run.depth), list(self.run.steps), _ROOM_FOR_PROGRESS)
        progress = [*self._question.progress, *(replace(message, provider_data=None) for message in made)]
        return replace(self._question, history=self._plain_history(), options={}, progress=progress)

    async def _read_stored_history(self, driver: Driver, run: Run, wait: Waiter) -> None:
        """Read the agent's own saved conversation, before the agent adds to it."""
        journal, memo = run.journal, f"history:{run.path}"
        if journal is not None and (saved := journal.recall(memo)) is not None:
            self._stored_history = saved
        elif (job := driver.stored_history(self._question)) is not None:
            await wait.run(job, None if run.time_left is None else min(_READ_SECONDS, run.time_left / 2))
            if not job.future.done() or job.future.exception() is not None:
                logger.warning("The agent's saved conversation could not be read, so a fallback lacks it")
                return
            self._stored_history = [message.to_dict(for_storage=True) for message in job.future.result()]
            if journal is not None:
                journal.remember(memo, self._stored_history)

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

    async def _close_conversations(self, last: AttemptResult | None, wait: Waiter) -> None:
        """End the saved conversation of each stopped agent with what the user was told instead."""
        outcome = None if last is None else last.outcome
        answer = None if outcome is None or outcome.paused else render(outcome.output)
        results = self._failed if last is None or outcome is None else [*self._failed, last]
        for index, (candidate, run, question) in enumerate(self._started):
            is_last = outcome is not None and index == len(self._failed)
            if is_last and not run.abandoned:  # It has answered, or has paused in its framework's own way.
                continue
            if (job := candidate.driver.settling(question, answer)) is None:
                continue
            # The agent's own last write should come before ours.
            unwinding: list[Future[Any]] = [result.ended for result in results[index : index + 1]]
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


def _remember(run: Run, result: AttemptResult) -> None:
    """Keep how an attempt in a saved request ended, so that the next worker need not make it again."""
    outcome = result.outcome
    if run.journal is None or (outcome is not None and (outcome.paused or not is_plain_data(outcome.output))):
        return
    run.journal.remember(f"ended:{run.path}", [attempt_to_data(result.attempt), outcome and outcome.output])


def _recalled(started: _Started) -> AttemptResult | None:
    """How the attempt ended, if an earlier worker has made it."""
    run = started.run
    if run.journal is None or (saved := run.journal.recall(f"ended:{run.path}")) is None:
        return None
    attempt = attempt_from_data(saved[0])
    if attempt.stop_reason is not None:
        run.stop(attempt.stop_reason, attempt.error or "")
    run.finish()
    return AttemptResult(attempt, None if attempt.stop_reason else Outcome(saved[1]), _ENDED)


def _summary(failure: Attempt) -> str:
    return f"{failure.agent} was given up ({failure.stop_reason}: {error_summary(failure.error)})"
