"""Updating a store once a call has really ended, which may be long after its caller gave up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from portact.calls.call import Call
from portact.concurrency.workers import workers
from portact.stores.base import Store, run_store_op


async def after_call_ends(call: Call, store: Store, finish: Callable[[], None]) -> None:
    """Run `finish` once the call's function has ended, and off the event loop if `store` is remote."""
    if not store.remote:
        call.on_finished(finish)
    elif call.is_running:
        call.on_finished(partial(workers.spawn, finish))
    else:
        await run_store_op(store, call.wait, finish)
