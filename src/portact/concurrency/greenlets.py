"""Support for gevent, whose monkey patching turns every new thread into a greenlet.

portact's threads and event loops then are greenlets too, so that they can use the application's sockets.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from portact.concurrency.forks import after_fork

T = TypeVar("T")

_prepared_hubs: WeakSet[Any] = WeakSet()
_own_greenlets: WeakSet[Any] = WeakSet()
_inherited_greenlets: list[Any] = []


def _hub() -> Any:
    """The gevent hub, which schedules this thread's greenlets. `None` unless gevent has patched threads."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        return None
    return sys.modules["gevent"].get_hub()


def thread_target(target: Callable[[], object]) -> Callable[[], object]:
    """`target`, made fit to run in a new thread. Without gevent, it is unchanged."""
    if (hub := _hub()) is None:
        return target
    _keep_loops_apart(hub)

    def run() -> None:
        pid = os.getpid()
        _own_greenlets.add(sys.modules["greenlet"].getcurrent())
        try:
            target()
        finally:
            if os.getpid() != pid:
                hub.switch()  # Never resumed: `threading` forgot this thread, and would fail at its end.

    return run


def _stop_inherited_greenlets() -> None:
    """Stop the parent's work in a forked process. Threads end at a fork, but greenlets would run twice."""
    for greenlet in list(_own_greenlets):
        if greenlet is not sys.modules["greenlet"].getcurrent():
            _own_greenlets.discard(greenlet)
            _inherited_greenlets.append(greenlet)  # Collecting one would resume it.
            sys.modules["gevent"].kill(greenlet)


after_fork(_stop_inherited_greenlets)


def _keep_loops_apart(hub: Any) -> None:
    """Give each greenlet its own running event loop, as each thread has.

    asyncio keeps the running loop per system thread, so every greenlet would take another's for its own.
    Only switches through the hub count: SQLAlchemy and the like switch greenlets within one task.
    """
    if hub in _prepared_hubs:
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
