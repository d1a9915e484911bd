"""Support for gevent, whose monkey patching turns every new thread into a greenlet.

portact's threads and event loops then are greenlets too, so that they can use the application's sockets.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

T = TypeVar("T")

_prepared_hubs: WeakSet[Any] = WeakSet()


def _hub() -> Any:
    """The gevent hub, which schedules this thread's greenlets. `None` unless gevent has patched threads."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        return None
    return sys.modules["gevent"].get_hub()


def keep_loops_apart() -> None:
    """Under gevent, give each greenlet its own running event loop, as each thread has.

    asyncio keeps the running loop per system thread, so every greenlet would take another's for its own.
    Only switches through the hub count: SQLAlchemy and the like switch greenlets within one task.
    """
    if (hub := _hub()) is None or hub in _prepared_hubs:
        return
    from asyncio import _get_running_loop, _set_running_loop

    _prepared_hubs.add(hub)
    greenlet = sys.modules["greenlet"]
    suspended: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def on_switch(event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        if target is hub and (loop := _get_running_loop()) is not None:
            suspended[origin] = loop
            _set_running_loop(None)
        elif origin is hub and target in suspended:
            _set_running_loop(suspended.pop(target))
        if earlier_tracer is not None:
            earlier_tracer(event, greenlets)

    earlier_tracer = greenlet.settrace(on_switch)


def on_system_thread(compute: Callable[[], T]) -> T:
    """Call `compute`. Under gevent it gets a real thread, as a busy greenlet would stop all others."""
    if (hub := _hub()) is None:
        return compute()
    result: T = hub.threadpool.apply(compute)
    return result
