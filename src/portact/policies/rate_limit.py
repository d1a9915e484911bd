"""The `rate_limit` option: at most so many calls in any window of a given length."""

from __future__ import annotations

import math
import os
import re
from functools import partial

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.errors import DefinitionError
from portact.log import logger
from portact.policies.namespace import KeyNamespace
from portact.stores.limits import Limit
from portact.stores.operations import StoreTooSlow, run_store_op, start_store_op
from portact.stores.wait_queue import WaitQueue

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_RATE = rf"\s*([1-9]\d*)\s*(?:/|per)\s*([1-9]\d*)?\s*({'|'.join(_SECONDS)})s?\s*"


class RateLimit:
    """A sliding window. Each call takes a lease that lasts as long as the window."""

    def __init__(self, namespace: KeyNamespace, rate: str) -> None:
        found = re.fullmatch(_RATE, rate, re.IGNORECASE) if isinstance(rate, str) else None
        if found is None:
            raise DefinitionError(f'rate_limit is {rate!r}. Write it like "10/second" or "100/5 minutes".')
        self._namespace = namespace
        self._calls = int(found[1])
        self._window = int(found[2] or 1) * _SECONDS[found[3].lower()]

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        store, key = self._namespace.store, self._namespace.key("rate", call.scope, self._calls, self._window)
        warn = partial(logger.warning, "rate_limit of %r holds for this process only: %s", call.action.name)
        limit, holder = Limit(store, key, self._calls, on_outage=warn), os.urandom(16).hex()
        take, give_back = (
            partial(limit.take, holder, self._window, self._window),
            partial(limit.release, holder),
        )
        try_lease = partial(run_store_op, store, call.wait, take, undo=give_back)
        queue = WaitQueue(store, key, self._calls, released_early=False)
        try:
            delay = await queue.wait(try_lease, call.wait, call.max_wait)
        except StoreTooSlow:  # Other workers may be using the store, so going on could pass the limit.
            return call.failure(
                f"{call.action.name} did not run, as its limit could not be checked in time. Try again later."
            )
        if delay:
            if limit.had_outage:  # The store may have counted the call, with a reply that was lost.
                start_store_op(store, give_back)
            return call.failure(
                f"{call.action.name} is at its rate limit of {call.action.rate_limit}, and did not run. "
                f"Try again in {math.ceil(delay)} s."
            )
        return await proceed()
