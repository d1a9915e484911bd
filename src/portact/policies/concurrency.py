"""The `max_concurrency` option: at most so many calls at once."""

from __future__ import annotations

from functools import partial

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.log import logger
from portact.policies.cleanup import after_call_ends
from portact.policies.namespace import KeyNamespace
from portact.stores.leases import Lease
from portact.stores.operations import StoreTooSlow


class Concurrency:
    """Each running call holds a lease. One that has timed out holds it until its function really ends."""

    def __init__(self, namespace: KeyNamespace, limit: int) -> None:
        self._namespace, self._limit = namespace, limit

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        store, key = self._namespace.store, self._namespace.key("running", call.scope)
        warn = partial(
            logger.warning, "max_concurrency of %r holds for this process only: %s", call.action.name
        )
        lease = Lease(store, key, self._limit, on_outage=warn)
        try:
            await lease.acquire(call.wait, call.max_wait)
        except StoreTooSlow:  # Other workers may be using the store, so going on could pass the limit.
            return call.failure(
                f"{call.action.name} did not run, as its limit could not be checked in time. Try again later."
            )
        if not lease.is_held:
            return call.failure(
                f"{call.action.name} is busy, at its limit of {self._limit} at once, and did not run. "
                "Try again in a few seconds."
            )
        try:
            return await proceed()
        finally:
            await after_call_ends(call, store, lease.release)
