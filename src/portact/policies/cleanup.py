"""Updating a store once a call has really ended, which may be long after its caller gave up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from portact.calls.call import Call
from portact.stores.base import Store
from portact.stores.operations import finish_store_op, start_store_op


async def after_call_ends(call: Call, store: Store, finish: Callable[[], None]) -> None:
    """Run `finish` once the call's function has ended. A slow store does not hold the caller up."""
    if not store.remote:
        call.on_finished(finish)
    elif call.is_running:
        call.on_finished(partial(start_store_op, store, finish))
    else:
        await finish_store_op(store, call.wait, finish)
