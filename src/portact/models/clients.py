"""The HTTP clients inside an agent, made fit for a guard.

An async client's connections belong to one event loop, but a guard serves sync callers from its own loop
and async ones from theirs. And a client retries below every hook, even after a stop.
"""

from __future__ import annotations

import asyncio
import copy
import sys
import threading
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from portact.concurrency.cancel_scope import active_scope, check_cancelled
from portact.run.run import active_run

_MAX_OBJECTS = 20_000
_MAX_ITEMS = 500
_LEAVES = (str, bytes, int, float, type(None), type, ModuleType)


def reachable(root: object) -> Iterator[Any]:
    """The objects that `root` holds, nearest first. Frameworks keep models in closures, out of sight."""
    seen, queue = {id(root): root}, deque([root])
    while queue:
        yield (thing := queue.popleft())
        for held in _held_by(thing):
            if not issubclass(type(held), _LEAVES) and id(held) not in seen and len(seen) < _MAX_OBJECTS:
                seen[id(held)] = held
                queue.append(held)


def prepare_clients(root: object) -> None:
    """Prepare every model SDK's client that `root` holds. Unguarded use of them is not affected."""
    for thing in reachable(root):
        prepare_client(thing)


def prepare_client(sdk: object) -> bool:
    """Says whether `sdk` could be: if it is built like OpenAI's and Anthropic's, on an httpx client."""
    attributes = _attributes(sdk)
    http: Any = attributes.get("_client") if "max_retries" in attributes else None
    if not isinstance(getattr(http, "event_hooks", None), dict):
        return False
    is_async = hasattr(http, "aclose")
    if (hook := _admit_request if is_async else _bound_request) in http.event_hooks["request"]:
        return True
    for transport in (http._transport, *http._mounts.values()) if is_async else ():
        if "_connections" in _attributes(pool := getattr(transport, "_pool", None)):
            transport._pool = _PoolPerLoop(pool)
    http.event_hooks["request"].append(hook)
    return True


def _bound_request(request: Any) -> None:
    """Send nothing after a stop, and end a model's request with the run.

    Any other request keeps its own time-out. Cutting a tool's request short would leave its outcome unknown.
    """
    if (scope := active_scope()) is None:
        return
    scope.check()
    run, left = active_run(), scope.time_left
    if left is None or run is None or not run.awaits_model:
        return
    # A little over, so that the run ends by its deadline and not by this client's error.
    most = left + 0.1
    timeouts = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {phase: min(most, seconds or most) for phase, seconds in timeouts.items()}


async def _admit_request(request: Any) -> None:
    """Send nothing after a stop. A request that is under way ends by being cancelled."""
    check_cancelled()


class _PoolPerLoop:
    def __init__(self, pattern: Any) -> None:
        self._pattern = pattern
        self._pools: dict[asyncio.AbstractEventLoop, Any] = {}
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__aenter__", "__aexit__"):
            return getattr(object.__getattribute__(self, "_pattern"), name)
        return getattr(self._own(), name)

    def _own(self) -> Any:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self._pattern
        with self._lock:
            if loop not in self._pools:
                self._pools = {other: pool for other, pool in self._pools.items() if not other.is_closed()}
                pool = self._pools[loop] = copy.copy(self._pattern)
                pool._connections, pool._requests = [], []
            return self._pools[loop]


def _attributes(thing: object) -> dict[str, Any]:
    """Read without running any of the object's own code."""
    try:
        found = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def _held_by(thing: Any) -> list[Any]:
    kind = type(thing)
    if issubclass(kind, dict | list | tuple):
        if len(thing) > _MAX_ITEMS or thing is sys.modules:  # Data, not wiring.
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
    """What a function names. The functions of other modules are left out, or this would find everything."""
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
