"""`SavedRequest`: a request whose guard has a store. Any worker can resume it, or take it over."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from portact import events
from portact.concurrency.cancel_scope import CancelScope, Stop, active_scope, check_cancelled
from portact.concurrency.waiting import Waiter
from portact.errors import AgentStopped, RequestConflict
from portact.guard.driver import Question
from portact.guard.engine import Candidate, Pause, Request
from portact.guard.saved.log import ProgressLog, TakenOver
from portact.guard.saved.pauses import SavedPause, new_token
from portact.guard.saved.results import result_from_data, result_to_data
from portact.guard.saved.resuming import load_pause
from portact.guard.saved.storage import RequestStore, digest
from portact.log import logger
from portact.run.budget import Budget, Limits
from portact.run.journal import Journal, SavedApproval
from portact.run.run import Run
from portact.run.state import RunState
from portact.stores import references
from portact.stores.base import StoreUnavailable
from portact.stores.leases import Lease
from portact.stores.operations import start_store_op
from portact.types.records import StopReason
from portact.types.results import RunResult

_LEAST_SECONDS_TO_SAVE = 0.2


class Claim(NamedTuple):
    """What makes a request one that may be sent again: its id, or the token that it resumes.

    Attributes:
        name: Its name in the store's keys.
        pause: The pause that it resumes, with the decisions.
    """

    name: str
    pause: SavedPause | None = None


class KeptDeps(NamedTuple):
    """The `deps` of a paused result, for a `resume` of that very object. A copy of the result has none."""

    deps: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class SavedRequest(Request):
    """A request that saves its pauses. With a `claim`, it runs only once, however often it is sent."""

    def __init__(
        self,
        run: Run,
        question: Question,
        candidates: Sequence[Candidate],
        storage: RequestStore,
        claim: Claim | None,
        output_type: Any = None,
    ) -> None:
        super().__init__(run, question, candidates)
        self._drivers = [candidate.driver for candidate in candidates]
        self._storage, self._claim, self._output_type = storage, claim, output_type
        self._owner = storage.owner(run.deps)
        self._log: ProgressLog | None = None  # Set once this worker has the request's claim.
        self._has_paused = False

    async def answer(self, wait: Waiter, resumed: Question | None = None) -> RunResult:
        if resumed is not None:  # The framework's own pause could not be saved, and stayed in this process.
            return await self._saving_pause(await super().answer(wait, resumed), wait)
        if self._claim is None:
            return await self._run_from(Journal(_no_state(), self.run.caller), wait)
        lease = Lease(self._storage.store, f"worker:{self._claim.name}")
        try:
            return await self._run_once(self._claim, lease, wait)
        finally:
            if lease.is_held:
                lease.stop_renewing()
                start_store_op(self._storage.store, lease.release)

    async def _run_once(self, claim: Claim, lease: Lease, wait: Waiter) -> RunResult:
        started = time.monotonic()
        try:
            opened = await self._open(claim, lease, wait, started)
        except StoreUnavailable:
            if claim.pause is not None:
                raise
            logger.warning("The store is unavailable, so this request may have no side effects")
            self._seconds_spent = min(time.monotonic() - started, self._storage.store_timeout)
            return await self._run_from(Journal(_no_state(), self.run.caller, _refuse_to_write), wait)
        if isinstance(opened, RunResult):
            self._announce(opened)
            return opened
        journal, self._log = opened
        result = await self._run_from(journal, wait)
        if self._log.is_taken_over or self._has_paused or isinstance(result._pause, Pause):
            return result
        try:
            await self._save(wait, partial(self._write_result, claim, lease, self._log, result))
        except Exception as error:  # The store is down, or cannot hold the result. The caller still gets it.
            logger.warning(
                "A result was not saved (%s). If its request is sent again, it goes on from its record",
                type(error).__name__,
            )
        return result

    def _write_result(self, claim: Claim, lease: Lease, log: ProgressLog, result: RunResult) -> None:
        """Save the result, unless another worker has taken over, and may have done more than it says."""
        if lease.may_have_lapsed:
            log.confirm_ownership()
        self._storage.write("result", claim.name, result_to_data(result), self._record_ttl(claim))

    async def _open(
        self, claim: Claim, lease: Lease, wait: Waiter, started: float
    ) -> tuple[Journal, ProgressLog] | RunResult:
        """Become the request's worker, or else return the result that its worker gives."""
        storage = self._storage
        head = self._head(claim)
        first = await storage.call(wait, partial(self._add_head, claim.name, head))
        with _bounded(storage.store_timeout):
            is_fresh = first["log"] == head["log"] and await lease.acquire(wait, 0)
        if not is_fresh:
            _check_same_request(first, head)
            if (result := await self._await_other_worker(claim.name, lease, wait)) is not None:
                return result
        pause = first["pause"] and SavedPause.from_data(first["pause"])  # The first decisions count.
        state = RunState.from_data(pause.state) if pause else _no_state()
        log = ProgressLog(storage.store, first["log"], self._record_ttl(claim))
        if is_fresh:
            log.start_from(state)
            self._seconds_spent = time.monotonic() - started
        else:
            state = await storage.call(wait, partial(log.take_over, state), storage.worker_timeout)

        async def write(wait: Waiter) -> None:
            await storage.call(wait, partial(log.write, self.run, journal))

        journal = Journal(state, self.run.caller, write, pause.approvals if pause else ())
        return journal, log

    def _record_ttl(self, claim: Claim) -> float:
        """How long progress and the result are kept. A token works for as long as its first entry lasts."""
        return self._storage.request_ttl if claim.pause is None else self._storage.head_ttl

    def _head(self, claim: Claim) -> dict[str, Any]:
        """The entry that says what was asked. A pause is copied into it, as the pause may expire first."""
        question, caller = self._question, self.run.caller
        is_unscoped = claim.pause is None and self._storage.scope is None and caller.is_by_value
        return {
            "log": os.urandom(16).hex(),
            "query": digest(question.query, [digest(each.data_url) for each in question.media]),
            "caller": digest(caller.key) if is_unscoped else None,
            "pause": claim.pause and claim.pause.to_data(),
        }

    def _add_head(self, name: str, head: dict[str, Any]) -> dict[str, Any]:
        """Add the request's first entry, and return the one that the store then holds."""
        if self._storage.add("request", name, head, self._storage.head_ttl):
            return head
        return self._storage.read("request", name) or self._add_head(name, head)

    async def _await_other_worker(self, name: str, lease: Lease, wait: Waiter) -> RunResult | None:
        """The result of whoever runs the request. `None` if nobody does any more, and the lease is ours."""
        seconds = self._storage.worker_timeout
        with _bounded(seconds):
            entry = await lease.acquire_or_get_result(partial(self._latest_result, name), wait, seconds)
        if entry is not None:
            return await self._unless_expired(result_from_data(entry, self._output_type), wait)
        if lease.is_held:
            return None
        error = AgentStopped(f"another worker is still running this request after {seconds:g} s")
        return self._failure(self.empty_result(), "timeout", error)

    async def _unless_expired(self, stored: RunResult, wait: Waiter) -> RunResult:
        """`stored`, or a failure if it is paused and its token no longer works."""
        if stored.token is None:
            return stored
        if await self._storage.call(wait, partial(load_pause, self._storage, stored.token)) is not None:
            return stored
        error = AgentStopped("its pause expired with no decision. To ask again, use a new request_id")
        return replace(self._failure(stored, "timeout", error), token=None)

    def _latest_result(self, name: str) -> dict[str, Any] | None:
        """The stored result. If a request with an id paused and has been resumed, the result of that."""
        entry = self._storage.read("result", name)
        while entry is not None and self._claim is not None and self._claim.pause is None:
            token = entry["fields"]["token"]
            later = None if token is None else self._storage.read("result", digest(token))
            if later is None:
                break
            entry = later
        return entry

    async def _run_from(self, journal: Journal, wait: Waiter) -> RunResult:
        self.run.start_saving(journal)
        return await self._saving_pause(await super().answer(wait), wait)

    async def _saving_pause(self, result: RunResult, wait: Waiter) -> RunResult:
        """`result`, with a token and approvals if it is paused."""
        journal = self.run.journal
        if result.status != "paused" or journal is None or not (questions := journal.open_questions()):
            return result
        self._has_paused = True
        pause, approvals = self._pause([*journal.answered, *questions]), [each.pending for each in questions]
        paused = replace(result, token=new_token(), approvals=approvals, _pause=KeptDeps(self.run.deps))
        try:
            await self._save(wait, partial(self._write_pause, pause, paused))
        except StoreUnavailable as error:
            return self._failure(result, "error", error)
        self._announce(paused)
        return paused

    def _write_pause(self, pause: SavedPause, paused: RunResult) -> None:
        """Save the pause. With a claim, its token is valid only as the request's one stored result.

        Otherwise the same request, sent again, would get a second token, and each could be approved.
        """
        storage = self._storage
        references.share(storage.store, str(pause.state), storage.pause_ttl)
        storage.write("pause", digest(paused.token), pause.to_data(), storage.pause_ttl)
        if self._claim is None:
            return
        if self._log is None:
            raise StoreUnavailable("The run cannot pause, as its record could not be read. Send it again.")
        self._log.confirm_ownership()
        if not storage.add("result", self._claim.name, result_to_data(paused), storage.head_ttl):
            raise TakenOver("another worker has answered the request")

    def _pause(self, approvals: list[SavedApproval]) -> SavedPause:
        question, driver = self._question, self._drivers[0]
        waiting = {approval.tool for approval in approvals if approval.key and approval.decision is None}
        return SavedPause(
            guard=self._storage.name,
            owner=self._owner,
            query=question.query,
            media=list(question.media),
            history=list(driver.plain_history(question.history)),
            options=driver.saved_options(question.options),
            state=replace(self.run.snapshot(), messages=[]).to_data(),
            approvals=approvals,
            actions=[name for name in waiting if any(each.action_named(name) for each in self._drivers)],
        )

    async def _save(self, wait: Waiter, write: Callable[[], None]) -> None:
        """Wait for a last write, though hardly past the request's deadline."""
        seconds = self._storage.store_timeout
        if self.time_left is not None:
            seconds = min(seconds, max(self.time_left, _LEAST_SECONDS_TO_SAVE))
        await self._storage.call(wait, write, seconds)

    def _announce(self, result: RunResult) -> None:
        """Send the events for a result that no agent has announced."""
        for approval in result.approvals:
            self.run.emit(events.ApprovalRequested, approval)
        if isinstance(result.output, str):
            self.run.on_text(result.output)

    def _failure(self, result: RunResult, reason: StopReason, error: BaseException) -> RunResult:
        self.run.emit(events.Stopped, reason, error)
        attempts = [replace(attempt, stop_reason=reason, error=error) for attempt in result.attempts[-1:]]
        attempts = result.attempts[:-1] + attempts
        return replace(
            result, status="failed", stop_reason=reason, error=error, attempts=attempts, approvals=()
        )


def _no_state() -> RunState:
    return RunState(budget=Budget(Limits()))


async def _refuse_to_write(wait: Waiter) -> None:
    raise StoreUnavailable("the request's record could not be read")


def _check_same_request(first: dict[str, Any], again: dict[str, Any]) -> None:
    if first["query"] != again["query"]:
        raise RequestConflict("This request_id was used for another query. Give each request its own id.")
    if None not in (first["caller"], again["caller"]) and first["caller"] != again["caller"]:
        raise RequestConflict(
            "This request_id was used with other deps, perhaps by another caller. "
            "Give the guard a scope= that says which callers are the same."
        )


@contextmanager
def _bounded(seconds: float) -> Iterator[None]:
    """Give a lease's waits a deadline. One answer of the store may take half the time that is left."""
    try:
        with CancelScope(2 * seconds, active_scope()).entered():
            yield
    except Stop:
        check_cancelled()
        raise StoreUnavailable("The store did not answer in time.") from None
