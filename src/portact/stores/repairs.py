"""Repairs: writes that take something back, such as a lease, and are tried until their store is up again."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from portact.concurrency.forks import after_fork
from portact.concurrency.hung import NoThread
from portact.concurrency.workers import workers
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable

_PAUSE_SECONDS = 0.2


class _Repair(NamedTuple):
    write: Callable[[], object]
    expires: float


_lock = threading.Lock()
_pending: dict[int, deque[_Repair]] = {}


def repair(store: Store, write: Callable[[], object], seconds: float) -> None:
    """Make `write` now. If the store is down, try again in the background for up to `seconds`.

    It must be safe to make twice.
    """
    with suppress(StoreUnavailable):
        write()
        return
    with _lock:
        is_first = id(store) not in _pending
        _pending.setdefault(id(store), deque()).append(_Repair(write, time.monotonic() + seconds))
    try:
        if is_first:
            workers.spawn(partial(_work_off, store))
    except NoThread as error:
        logger.warning("An entry is left in its store until it expires: %s", error)
        with _lock:
            del _pending[id(store)]


def _work_off(store: Store) -> None:
    """Runs while `store` has repairs. After a failure it pauses, so a store that is down is asked little."""
    queue = _pending[id(store)]
    while True:
        with _lock:
            if not queue:
                del _pending[id(store)]
                return
            pending = queue.popleft()
        if time.monotonic() >= pending.expires:
            continue
        try:
            pending.write()
        except StoreUnavailable:
            queue.append(pending)
            time.sleep(_PAUSE_SECONDS)
        except Exception:
            logger.exception("A store raised an error that is not StoreUnavailable")


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _pending.clear()


after_fork(_reset_in_child)
