"""A circuit breaker. Its state is in the store, and it reads no clock, so many machines can share it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar
from uuid import uuid4

from portact.amounts import check_amount
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable, run_store_op
from portact.stores.memory import DEFAULT

T = TypeVar("T")

_DAY = 86_400.0
_ORDINARY = "ordinary"


class CircuitBreaker:
    """Sends requests straight to the fallback while the agent keeps failing.

    Args:
        failures: How many failures in a row open the circuit.
        reset_after: Seconds until one request probes the agent. Its success closes the circuit.
        store: Where the state is kept. While the store is down, the circuit counts as closed.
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

    async def _admit(self, wait: Waiter, timeout: float | None) -> str | None:
        """A ticket to hand to `_report`, or `None` if the circuit is open."""

        def admit() -> str | None:
            if self._store.get(self._open_key) is None:
                return _ORDINARY
            probe = uuid4().hex  # If its worker dies, the lease runs out and another probes.
            return (
                None
                if self._store.lease(self._probe_key, probe, 1, (timeout or 0) + self.reset_after)
                else probe
            )

        return await self._unless_down(wait, admit, _ORDINARY)

    async def _report(self, wait: Waiter, ticket: str, succeeded: bool | None) -> None:
        """`None` is a run that its caller gave up, which says nothing about the agent."""
        store = self._store

        def report() -> None:
            if succeeded is None:
                store.release(self._probe_key, ticket)
            elif succeeded:
                for key in (
                    [self._failures_key]
                    if ticket == _ORDINARY
                    else [self._failures_key, self._open_key, self._probe_key]
                ):
                    store.delete(key)
            elif ticket != _ORDINARY or self._reached_threshold():
                store.lease(
                    self._probe_key, uuid4().hex if ticket == _ORDINARY else ticket, 1, self.reset_after
                )
                store.set(self._open_key, True, self.reset_after + _DAY)

        await self._unless_down(wait, report, None)

    def _reached_threshold(self) -> bool:
        return (
            self.failures == 1
            or self._store.lease(self._failures_key, uuid4().hex, self.failures - 1, _DAY) > 0
        )

    async def _unless_down(self, wait: Waiter, operations: Callable[[], T], otherwise: T) -> T:
        try:
            return await run_store_op(self._store, wait, operations)
        except StoreUnavailable as error:
            logger.warning("The circuit breaker is skipped: %s", error)
            return otherwise
