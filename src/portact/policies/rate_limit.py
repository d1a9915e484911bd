"""`rate_limit`: a sliding window, so that no span of that length ever holds more calls."""

from __future__ import annotations

import math
import os
from functools import partial

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.options import read_rate
from portact.core.output import ActionOutput
from portact.policies.keys import Home
from portact.policies.line import Line
from portact.stores.base import StoreUnavailable, using
from portact.stores.memory import DEFAULT


class RateLimit:
    def __init__(self, home: Home, rate: str) -> None:
        self._calls, self._window = read_rate(rate)
        self._store, self._key = home.store, home.key("rate", self._calls, self._window)
        self._line = Line(self._store, self._key, self._calls, frees_early=False)

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        permit = partial(using, self._store, call._wait, partial(self._permit, call))
        if delay := await self._line.wait(call, permit):
            return call.failure(
                f"{call.action.name} is at its rate limit of {call.action.rate_limit}, and did not run. "
                f"Try again in {math.ceil(delay)} s."
            )
        return await proceed()

    def _permit(self, call: Call) -> float:
        permit = (self._key, os.urandom(16).hex(), self._calls, self._window)
        try:
            return self._store.lease(*permit)
        except StoreUnavailable as error:
            logger.warning("rate_limit of %r holds for this process only: %s", call.action.name, error)
            return DEFAULT.lease(*permit)
