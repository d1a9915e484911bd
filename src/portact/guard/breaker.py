"""`CircuitBreaker`. Its state is in a store, and it reads no clock, so many machines can share it."""

from __future__ import annotations

import concurrent.futures
from functools import partial
from typing import Any
from uuid import uuid4

from portact.amounts import check_amount
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable
from portact.stores.memory import DEFAULT
from portact.stores.operations import finish_store_op, is_overloaded, run_store_op
from portact.stores.repairs import repair

_DAY = 86_400.0
_ORDINARY = "ordinary"
"""The ticket of a request that is let through a closed circuit. Any other ticket is a probe's lease."""

_SHARE_OF_TIME_LEFT = 0.25  # The rest is the agent's.
_REPORT_SECONDS = 0.1


class CircuitBreaker:
    """Sends requests straight to the fallback while the agent keeps failing.

    Args:
        failures: How many failures in a row open the circuit.
        reset_after: Seconds until one request probes the agent. Its success closes the circuit.
        store: Where the state is kept. While the store is down or slow, the circuit counts as closed.
        name: Breakers of one name in one store are one breaker.
    """

    def __init__(
        self,
        failures: int = 5,
        reset_after: float = 30,
        *,
        store: Store | None = None,
        name: str | None = None,
    ) -> None:
        check_amount("failures", failures or 0, whole=True)
        check_amount("reset_after", reset_after or 0)
        if store is not None and store.remote and name is None:
            raise DefinitionError("A breaker in a shared store needs a name, by which other workers find it.")
        self.failures, self.reset_after = failures, reset_after
        self._store = store or DEFAULT
        key = f"breaker:{name or uuid4().hex}"
        self._open_key, self._failures_key, self._probe_key = f"{key}:open", f"{key}:failures", f"{key}:probe"
        self._pending_report: concurrent.futures.Future[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A report that is under way stays with this process."""
        return {**vars(self), "_pending_report": None}

    async def _admit(self, wait: Waiter, time_left: float | None) -> str | None:
        """A ticket to hand to `_report`, or `None` if the circuit is open.

        Args:
            time_left: The seconds that the agent has. Waiting for the store is taken from them.
        """
        store, probe = self._store, uuid4().hex
        pending_report, has_probed = self._pending_report, False

        def admit() -> str | None:
            nonlocal has_probed
            if pending_report is not None:  # The request before this one may be opening the circuit.
                concurrent.futures.wait([pending_report], _REPORT_SECONDS)
            if store.get(self._open_key) is None:
                return _ORDINARY
            has_probed = True
            # If the probe's worker dies, the lease runs out and another request probes.
            is_taken = store.lease(self._probe_key, probe, 1, (time_left or 0) + self.reset_after)
            return None if is_taken else probe

        def undo() -> None:
            if has_probed:
                repair(store, partial(store.release, self._probe_key, probe), self.reset_after)

        try:
            return await run_store_op(store, wait, admit, undo=undo, timeout=_share_of(time_left))
        except StoreUnavailable as error:
            _log_skipped(error)
            return _ORDINARY

    async def _report(
        self, wait: Waiter, ticket: str, succeeded: bool | None, time_left: float | None
    ) -> None:
        """Record how an attempt ended. If the store is slow, that goes on in the background.

        Args:
            succeeded: `None` for a run that says nothing about the agent, such as one that was cancelled.
            time_left: The seconds that the agent has left over.
        """
        if ticket == _ORDINARY and (succeeded is None or is_overloaded(self._store)):
            return
        record = partial(self._record, ticket, succeeded)
        report = await finish_store_op(self._store, wait, record, timeout=_share_of(time_left))
        self._pending_report = None if report.done() else report

    def _record(self, ticket: str, succeeded: bool | None) -> None:
        store, is_probe = self._store, ticket != _ORDINARY
        try:
            if succeeded is None:
                store.release(self._probe_key, ticket)
            elif succeeded:
                store.delete(self._failures_key)
                if is_probe:
                    store.delete(self._open_key)
                    store.delete(self._probe_key)
            elif is_probe or self._reached_threshold():
                store.lease(self._probe_key, ticket if is_probe else uuid4().hex, 1, self.reset_after)
                store.set(self._open_key, True, self.reset_after + _DAY)
        except StoreUnavailable as error:
            _log_skipped(error)

    def _reached_threshold(self) -> bool:
        """Count a failure. Each is a lease, so the one that finds none left is the last that is allowed."""
        if self.failures == 1:
            return True
        return self._store.lease(self._failures_key, uuid4().hex, self.failures - 1, _DAY) > 0


def _share_of(time_left: float | None) -> float | None:
    return None if time_left is None else time_left * _SHARE_OF_TIME_LEFT


def _log_skipped(error: StoreUnavailable) -> None:
    logger.warning("The circuit breaker is skipped: %s", error)
