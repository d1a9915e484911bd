"""One agent's attempt to answer. It ends at the deadline or at a stop, whatever the agent is doing."""

from __future__ import annotations

import time
from asyncio import CancelledError
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from portact.concurrency.cancel_scope import Stop
from portact.concurrency.hung import NoThread
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.frameworks import is_pause
from portact.guard.driver import Driver, Outcome, Paused, Question
from portact.guard.false_success import find_false_success
from portact.guard.saved.continuation import continued, save_native_pause
from portact.guard.transcript import Transcript
from portact.models.wire import install_hooks
from portact.run.budget import Limits
from portact.run.journal import Journal
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.messages import Message
from portact.types.records import PendingApproval, StopReason
from portact.types.results import Attempt, RunResult, Status, usage_of

T = TypeVar("T")

AnswerCheck = Callable[[Run, Outcome, Waiter], Job[Outcome] | None]
"""Stops the run if its answer is to be rejected, or returns the work that will decide, and may convert it."""


class AttemptResult(NamedTuple):
    """How an attempt ended.

    Attributes:
        outcome: `None` if the agent was stopped.
        ended: A future that is done once the agent has really stopped working, which may be much later.
    """

    attempt: Attempt
    outcome: Outcome | None
    ended: Future[Any]


def start_run(driver: Driver, limits: Limits, parent: Run, label: str, history: Sequence[Any] = ()) -> Run:
    """The run in which `driver` makes its attempt. `label` tells it from others inside `parent`."""
    return Run(
        limits,
        parent=parent,
        history=history,
        reports_tools=driver.reports,
        can_continue=driver.can_continue,
        dispatch=driver.inner_call,
        label=label,
    )


async def run_attempt(
    driver: Driver, run: Run, question: Question, wait: Waiter, check: AnswerCheck | None = None
) -> AttemptResult:
    """Run the agent under `run`, and end that run. Raises only if the caller, or a run above, gives up."""
    install_hooks()
    started, journal = time.monotonic(), run.journal
    try:
        if (
            journal is not None
            and question.resume is None
            and (run.steps or run.tool_calls or journal.answered)
        ):
            catch_up = wait.job(partial(continued, driver, run, journal, question, wait))
            question = await _run_until_stopped(run, catch_up, wait) or question
        job = driver.job(run, question, wait)
        outcome = await _run_until_stopped(run, job, wait)
        if journal is not None:
            outcome = _settle_pause(driver, run, journal, question, outcome)
        if outcome is not None and not outcome.paused:
            outcome = await _check_answer(run, outcome, wait, check)
    finally:
        run.finish()
    if (outer := run.cancel_scope.parent) is not None and outer.cancelled:
        raise Stop
    attempt = Attempt(agent=driver.name, usage=run.usage, seconds=time.monotonic() - started)
    if run.stop_reason is None or (outcome is not None and outcome.paused and run.is_waiting):
        return AttemptResult(attempt, outcome, job.future)
    run.announce_stop()
    reason: StopReason = "blocked" if run.has_denied_call else run.stop_reason
    return AttemptResult(replace(attempt, stop_reason=reason, error=run.error), None, job.future)


def _settle_pause(
    driver: Driver, run: Run, journal: Journal, question: Question, outcome: Outcome | None
) -> Outcome | None:
    """In a saved request, an agent with a call that waits is paused, however its framework ended."""
    if run.stop_reason in ("timeout", "blocked"):
        journal.withdraw(run.path)
    elif run.is_waiting:
        return Paused(None)
    elif outcome is not None and outcome.paused:
        save_native_pause(driver, run, journal, question, outcome)
    return outcome


def build_result(
    run: Run,
    attempts: Sequence[Attempt],
    outcome: Outcome | None = None,
    pause: object = None,
    before: Callable[[], list[Message]] | None = None,
) -> RunResult:
    """The result of a run as it stands now. Abandoned work may go on changing the run, but not this.

    Args:
        before: Gives the conversation up to this run's first call.
    """
    first, last = attempts[0], attempts[-1]
    status: Status
    if last.stop_reason is not None:
        status = "failed"
    elif outcome is not None and outcome.paused:
        status = "paused"
    else:
        status = "answered" if first.stop_reason is None else "fallback"
    cause = last if last.stop_reason == "blocked" else first
    state = run.snapshot()
    waiting = state.waiting_calls if status == "paused" else []
    answer = outcome.output if outcome is not None and not outcome.paused else None
    return RunResult(
        status=status,
        output=None if outcome is None else outcome.output,
        stop_reason=cause.stop_reason,
        error=cause.error,
        steps=state.steps,
        tool_calls=state.tool_calls,
        attempts=list(attempts),
        usage=usage_of(state.steps, attempts),
        artifacts=state.artifacts,
        native=None if outcome is None else outcome.native,
        approvals=[PendingApproval(call.id, call.name, as_dict(call.arguments)) for call in waiting],
        _pause=pause,
        _messages=Transcript(before or list, state.steps, state.tool_calls, run.depth, waiting, answer),
    )


async def _check_answer(run: Run, outcome: Outcome, wait: Waiter, check: AnswerCheck | None) -> Outcome:
    if breach := find_false_success(run, outcome.output):
        run.stop(*breach)
    job = None if run.abandoned or check is None else check(run, outcome, wait)
    if job is not None:
        outcome = await _run_until_stopped(run, job, wait) or outcome
    if isinstance(outcome.output, str) and not run.text_was_streamed:
        run.on_text(outcome.output)
    return outcome


async def _run_until_stopped(run: Run, job: Job[T], wait: Waiter) -> T | None:
    """The job's result. If it has none, the run is stopped, and this returns `None`."""
    with run.entered():
        await wait.run_in_scope(run.cancel_scope, job)
    if run.abandoned:
        return None
    if (error := job.future.exception()) is None:
        return job.future.result()
    if is_pause(error):
        raise error
    if isinstance(error, CancelledError):
        with suppress(Stop):
            run.check()  # With no thread to spare, the job cancels itself at the deadline.
    # Given as text, the cause is known to be portact's own, and so is logged.
    run.stop("error", str(error) if isinstance(error, NoThread) else error)
    if not isinstance(error, Exception | Stop | CancelledError | BaseExceptionGroup):
        raise error  # Such as KeyboardInterrupt.
    return None
