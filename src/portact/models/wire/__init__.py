"""Watching model requests at the level of HTTP, where every framework looks alike.

The hooks are put on the HTTP libraries themselves, so they reach a client whenever it is made. Outside a
run they do nothing. Inside one they keep a model request from being sent after a stop, and read why its
reply ended and what it cost. They never change or delay what the client reads.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

from portact.models.wire import aiohttp_hooks, botocore_hooks, http_client_hooks, httpx_hooks

# For each module that has no hooks yet: a name that it has once it is fully imported, and what installs them.
_pending: dict[str, tuple[str, Callable[[Any], None]]] = {
    "httpx": ("AsyncClient", httpx_hooks.install),
    "httpx2": ("AsyncClient", httpx_hooks.install),
    "aiohttp": ("ClientResponse", aiohttp_hooks.install),
    "botocore.history": ("get_global_history_recorder", botocore_hooks.install),
    "http.client": ("HTTPConnection", http_client_hooks.install),
}
_lock = threading.Lock()


def install_hooks() -> None:
    """Put the hooks on each HTTP library that has been imported by now. This imports none."""
    for name, (needed, install) in list(_pending.items()):
        if hasattr(sys.modules.get(name), needed):
            with _lock:
                if name in _pending:
                    install(sys.modules[name])
                    del _pending[name]
