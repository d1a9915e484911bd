"""Finding a saved pause by its token, for the caller that it belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from portact.concurrency.waiting import Waiter
from portact.errors import ResumeError
from portact.guard.driver import Driver
from portact.guard.saved.pauses import SavedPause, check_token
from portact.guard.saved.storage import RequestStore, digest
from portact.types.records import PendingApproval

# The same words for every token that is not the caller's, so that nobody learns which tokens exist.
_NO_PAUSE = (
    "No pause has this token: it has expired, or it belongs to another scope, guard or store. "
    "Send the query again, as a new request."
)


async def answered_pause(
    storage: RequestStore, drivers: Sequence[Driver], token: Any, answer: Any, deps: Any, wait: Waiter
) -> SavedPause:
    """The pause with its decisions: those of an earlier `resume`, or else those in `answer`."""
    pause = await storage.call(wait, partial(load_pause, storage, check_token(token)))
    if pause is None or pause.owner != storage.owner(deps):
        raise ResumeError(_NO_PAUSE)
    for name in pause.actions:
        if not any(driver.action_named(name) for driver in drivers):
            raise ResumeError(
                f"The pause is for {name!r}, which this guard lacks. Use the guard that paused."
            )
    return pause.answered(answer) if pause.open_questions else pause


async def pending_approvals(
    storage: RequestStore, token: Any, deps: Any, wait: Waiter
) -> list[PendingApproval]:
    """What the pause waits for. The scope is checked only if there are `deps`."""
    pause = await storage.call(wait, partial(load_pause, storage, check_token(token)))
    if (
        pause is None
        or pause.guard != storage.name
        or (deps is not None and pause.owner != storage.owner(deps))
    ):
        raise ResumeError(_NO_PAUSE)
    return [approval.pending for approval in pause.open_questions]


def load_pause(storage: RequestStore, token: str) -> SavedPause | None:
    """The pause of `token`, with its decisions if it has been resumed. It waits for the store."""
    resumed = storage.read("request", digest(token))
    entry = storage.read("pause", digest(token)) if resumed is None else resumed["pause"]
    return None if entry is None else SavedPause.from_data(entry)
