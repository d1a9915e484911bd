"""`rate_limit`: a sliding window, so that no span of that length ever holds more calls."""

from __future__ import annotations

import math
import re
import time
from functools import partial
from uuid import uuid4

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.output import ActionOutput
from portact.errors import DefinitionError
from portact.policies.keys import Home
from portact.policies.places import patience
from portact.stores.base import StoreUnavailable, using
from portact.stores.memory import DEFAULT

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_RATE = re.compile(rf"\s*([1-9]\d*)\s*(?:/|per)\s*([1-9]\d*)?\s*({'|'.join(_SECONDS)})s?\s*", re.IGNORECASE)


class RateLimit:
    def __init__(self, home: Home, rate: str) -> None:
        if not isinstance(rate, str) or not (found := _RATE.fullmatch(rate)):
            raise DefinitionError(f'rate_limit is {rate!r}. Write it like "10/second" or "100/5 minutes".')
        self._calls, self._window = int(found[1]), int(found[2] or 1) * _SECONDS[found[3].lower()]
        self._store, self._key = home.store, home.key("rate", self._calls, self._window)

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        give_up = time.monotonic() + patience(call)
        while delay := await using(self._store, call._wait, partial(self._permit, call)):
            if time.monotonic() + delay > give_up:
                return call.failure(
                    f"{call.action.name} is at its rate limit of {call.action.rate_limit}, and did not run. "
                    f"Try again in {math.ceil(delay)} s."
                )
            await call._wait.sleep(delay)
        return await proceed()

    def _permit(self, call: Call) -> float:
        permit = (self._key, uuid4().hex, self._calls, self._window)
        try:
            return self._store.lease(*permit)
        except StoreUnavailable as error:
            logger.warning("rate_limit of %r holds for this process only: %s", call.action.name, error)
            return DEFAULT.lease(*permit)
