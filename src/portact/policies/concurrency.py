"""`max_concurrency`. A call that timed out keeps its place until it really ends."""

from __future__ import annotations

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.output import ActionOutput
from portact.policies.keys import Home
from portact.policies.places import Place, afterwards
from portact.stores.base import StoreUnavailable
from portact.stores.memory import DEFAULT


class Concurrency:
    def __init__(self, home: Home, limit: int) -> None:
        self._store, self._key, self._limit = home.store, home.key("running"), limit

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        try:
            taken = await (place := Place(self._store, self._key, self._limit)).take(call)
        except StoreUnavailable as error:
            logger.warning("max_concurrency of %r holds for this process only: %s", call.action.name, error)
            taken = await (place := Place(DEFAULT, self._key, self._limit)).take(call)
        if not taken:
            return call.failure(
                f"{call.action.name} is busy, at its limit of {self._limit} at once, and did not run. "
                "Try again in a few seconds."
            )
        try:
            return await proceed()
        finally:
            await afterwards(call, self._store, place.give_back)
