"""One agent's try at a question. It ends at the deadline or at a stop, whatever the agent is doing."""

from __future__ import annotations

import time
from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from portact import events
from portact.adapter import is_pause
from portact.agents.driver import Driver, Outcome, Question
from portact.agents.result import Attempt, RunResult, conclude
from portact.core.job import Job
from portact.core.records import total
from portact.core.run import Run, Stop
from portact.core.waiting import Waiter

T = TypeVar("T")

Judge = Callable[[Run, Outcome, Waiter], Job[None] | None]
"""Gives the work, if there is any, of deciding whether to refuse an answer."""


class Tried(NamedTuple):
    attempt: Attempt
    outcome: Outcome | None
    """`None` if the agent was given up."""
    ended: Future[Any]
    """Done once the agent has really stopped working."""

    def result(self, run: Run, *earlier: Attempt) -> RunResult:
        output, native, paused = self.outcome or Outcome(None)
        return conclude(run, [*earlier, self.attempt], output, native, pause=paused or None)


async def attempt(
    driver: Driver, run: Run, question: Question, wait: Waiter, judge: Judge | None = None
) -> Tried:
    """Run the agent under `run`, which it ends. Raises only if the caller, or a run above, gives up."""
    started = time.monotonic()
    run.driven = driver.reports
    try:
        job = driver.job(run, question, wait)
        outcome = await bounded(run, job, wait)
        if outcome is not None and not outcome.paused:
            _refuse_false_success(run, outcome.output)
            if not run.abandoned and judge and (judging := judge(run, outcome, wait)):
                await bounded(run, judging, wait)
            if isinstance(outcome.output, str) and not run.has_spoken:
                run.on_text(outcome.output)
    finally:
        run.finish()
    if run.parent is not None and run.parent.abandoned:
        raise Stop
    _announce_stop(run)
    record = Attempt(
        agent=driver.name,
        stop_reason=run.stop_reason,
        error=run.error,
        usage=total(step.usage for step in run.steps),
        seconds=time.monotonic() - started,
    )
    return Tried(record, None if run.stop_reason else outcome, job.future)


async def bounded(run: Run, job: Job[T], wait: Waiter) -> T | None:
    """The job's result, or `None` with the run stopped."""
    try:
        with run.entered(), suppress(Stop):
            run.check()
            wait.start(job)
            await wait.within(run, job.future)
    except BaseException as interruption:
        run.stop("error", interruption)
        raise
    finally:
        job.cancel()
    if run.abandoned:
        return None
    if (error := job.future.exception()) is None:
        return job.future.result()
    if is_pause(error):
        raise error
    run.stop("error", error)
    if not isinstance(error, Exception | Stop | CancelledError | BaseExceptionGroup):
        raise error
    return None


def _refuse_false_success(run: Run, output: Any) -> None:
    if run.last_reply is not None and run.last_reply.truncated:
        run.stop("truncated", f"the answer was cut off ({run.last_reply.finish_reason})")
    elif output is None or (isinstance(output, str) and not output.strip()):
        run.stop("empty_answer", "the answer was empty")


def _announce_stop(run: Run) -> None:
    """An agent that stands for another gives up with that one's error, which is announced once."""
    if run.stop_reason is not None and run.error is not run.announced:
        run.emit(events.Stopped, run.stop_reason, run.error)
        for above in run.lineage():
            above.announced = run.error
