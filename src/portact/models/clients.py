"""Fitting HTTP clients to use under a guard, and finding the objects that an agent holds.

An async client's connections belong to one event loop, so it gets a pool for each. A forked process drops its
parent's connections. `portact.models.wire` does this for each client that sends a model request in a run.
"""

from __future__ import annotations

import asyncio
import copy
import queue
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

from portact.concurrency.cancel_scope import check_cancelled, time_left
from portact.concurrency.forks import after_fork
from portact.run.run import active_run

_MAX_OBJECTS = 20_000
_MAX_ITEMS = 500
_LEAVES = (str, bytes, int, float, type(None), type, ModuleType)

_sync_pools: WeakSet[Any] = WeakSet()
_is_forked = False


def reachable(root: object) -> Iterator[Any]:
    """The objects that `root` holds, nearest first. Closures count, as frameworks keep models there."""
    seen, pending = {id(root): root}, deque([root])
    while pending:
        thing = pending.popleft()
        yield thing
        for held in _held_by(thing):
            if not issubclass(type(held), _LEAVES) and id(held) not in seen and len(seen) < _MAX_OBJECTS:
                seen[id(held)] = held
                pending.append(held)


def prepare_client(sdk: object) -> bool:
    """Make a model SDK's client, such as `openai.OpenAI()`, obey the run that uses it.

    The client is changed in place. It sends no request, not even a retry, once the run is stopped. An async
    client gets a connection pool for each event loop, and a sync one drops its connections in a forked
    process. Calling this again changes nothing.

    A guard does all this by itself for the model requests in its runs. This also covers the client's other
    requests, and its use outside a run.

    Returns `False`, and does nothing, unless `sdk` is built on httpx as OpenAI's and Anthropic's clients are.
    """
    attributes = _attributes(sdk)
    http: Any = attributes.get("_client") if "max_retries" in attributes else None
    if not isinstance(getattr(http, "event_hooks", None), dict):
        return False
    hook = _async_request_hook if hasattr(http, "aclose") else _sync_request_hook
    if hook not in http.event_hooks["request"]:
        http.event_hooks["request"].append(hook)
        prepare_pools(http)
    return True


def prepare_pools(http: Any) -> None:
    """Make an httpx client safe across event loops and forks. A custom transport is left alone."""
    parts: Any = _attributes(http)
    for transport in (parts.get("_transport"), *parts.get("_mounts", {}).values()):
        pool = _attributes(transport).get("_pool")
        if "_connections" not in _attributes(pool):
            continue
        if hasattr(http, "aclose"):
            transport._pool = _PoolPerLoop(pool)
        elif pool not in _sync_pools:
            if _is_forked:  # The parent may have used it outside any run.
                transport._pool = pool = _empty_copy(pool)
            _allow_reentry(pool)
            _sync_pools.add(pool)


def _allow_reentry(pool: Any) -> None:
    """Let a thread take a pool's lock again.

    The garbage collector closes a stream that was given up, and that takes the lock. It may do so in the
    thread that holds the lock, which would block every later request of the client.
    """
    holder = _attributes(pool).get("_optional_thread_lock")
    if holder is not None and type(_attributes(holder).get("_lock")) is type(threading.Lock()):
        pool._optional_thread_lock = threading.RLock()


def shorten_timeouts(request: Any) -> None:
    """End a sync request of the agent's own model with the run. An async one is cancelled instead.

    A tool's request keeps its time-out. Cutting it short would leave its outcome unknown.
    """
    run, left = active_run(), time_left()
    if left is None or run is None or not run.awaits_model or "timeout" not in request.extensions:
        return
    # A little over, so that the run ends by its deadline and not by this client's error.
    most = left + 0.1
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {phase: min(most, seconds or most) for phase, seconds in timeouts.items()}


def _sync_request_hook(request: Any) -> None:
    check_cancelled()


async def _async_request_hook(request: Any) -> None:
    check_cancelled()


def _empty_copy(pool: Any) -> Any:
    """A connection pool with the same settings, and no connection."""
    empty = copy.copy(pool)
    empty._connections, empty._requests = [], []
    return empty


class _PoolPerLoop:
    """Stands in for an async client's connection pool, and gives each event loop a copy of it."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._pools: dict[asyncio.AbstractEventLoop, Any] = {}
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__aenter__", "__aexit__"):
            return getattr(object.__getattribute__(self, "_original"), name)
        return getattr(self._for_running_loop(), name)

    def _for_running_loop(self) -> Any:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self._original
        with self._lock:
            if loop not in self._pools:
                self._pools = {other: pool for other, pool in self._pools.items() if not other.is_closed()}
                self._pools[loop] = _empty_copy(self._original)
            return self._pools[loop]


def _drop_inherited_connections() -> None:
    """In a forked process, forget the parent's connections. Two readers would get each other's replies."""
    global _is_forked
    _is_forked, pools = True, list(_sync_pools)
    if (litellm := sys.modules.get("litellm")) is not None:  # It keeps clients of its own.
        kept = [vars(litellm).get(name) for name in ("in_memory_llm_clients_cache", "module_level_client")]
        pools += [
            part for part in reachable(kept) if {"_connections", "_requests"} <= _attributes(part).keys()
        ]
    for pool in pools:
        pool._connections, pool._requests = [], []


def _renew_litellms_threads() -> None:
    """In a forked process, renew the pool that LiteLLM uses after each request. Its threads are gone.

    gunicorn applies gevent's patch after the fork. The pool's usual lock and queue would then block every
    greenlet, so it gets kinds that do not.
    """
    pool: Any = getattr(sys.modules.get("litellm.litellm_core_utils.thread_pool_executor"), "executor", None)
    if issubclass(type(pool), ThreadPoolExecutor):
        ThreadPoolExecutor.__init__(pool, pool._max_workers, pool._thread_name_prefix)
        pool._shutdown_lock, pool._work_queue = threading.RLock(), queue.Queue()


after_fork(_renew_litellms_threads)
after_fork(_drop_inherited_connections)


def _attributes(thing: object) -> dict[str, Any]:
    """The object's `__dict__`, read without running any of its own code."""
    try:
        found = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def _held_by(thing: Any) -> list[Any]:
    """The objects that `thing` refers to directly."""
    kind = type(thing)
    if issubclass(kind, dict | list | tuple):
        if len(thing) > _MAX_ITEMS or thing is sys.modules:  # So large a collection holds data, not clients.
            return []
        return list(dict.values(thing) if issubclass(kind, dict) else thing)
    if kind is MethodType:
        return [thing.__self__, thing.__func__]
    if kind is partial:
        return [thing.func, thing.args, thing.keywords]
    if kind is FunctionType:
        return [*_closure(thing), *_globals(thing), thing.__defaults__]
    return list(_attributes(thing).values())


def _globals(function: FunctionType) -> Iterator[Any]:
    """The globals that a function uses, except other modules' functions, which would lead to everything."""
    for name in function.__code__.co_names:
        named = function.__globals__.get(name)
        if type(named) is not FunctionType or named.__globals__ is function.__globals__:
            yield named


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue
