"""vl-convert, in a process of its own.

It holds the GIL while it works, for over a second at first. In ours it would freeze every other
request, and every deadline with them.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from portact.errors import ActionError, MissingExtra

# Not multiprocessing, which would import the user's main module again. It ends when its input closes.
_PROGRAM = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
import vl_convert
while sys.stdin.buffer.peek(1):
    name, options = pickle.load(sys.stdin.buffer)
    try:
        reply = getattr(vl_convert, name)(**options), None
    except Exception as error:
        reply = None, str(error)
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""

_renderers: dict[int, _Renderer] = {}


def convert(function: str, **options: Any) -> Any:
    """Call a function of vl-convert. Raises `ActionError` if it fails."""
    # A forked worker must not share its parent's pipes.
    result, fault = _renderers.setdefault(os.getpid(), _Renderer()).call(function, options)
    if fault is not None:
        raise ActionError(f"The chart cannot be drawn: {fault[:300]}")
    return result


class _Renderer:
    """Draws one chart at a time. It is started at first need, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: str, options: dict[str, Any]) -> tuple[Any, str | None]:
        """Call a function of vl-convert in the process. Returns its result, and the error's text if any."""
        with self._lock:
            reply = None
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                pickle.dump((function, options), self._process.stdin)
                self._process.stdin.flush()
                reply = pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                return None, f"the renderer's process ended ({error})."
            finally:
                if reply is None:  # A reply that is left unread would go to the next caller.
                    self.stop()
            return reply  # type: ignore[no-any-return]

    def stop(self) -> None:
        """End the process, if it is running."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> None:
        if find_spec("vl_convert") is None:
            raise MissingExtra.naming("data", ModuleNotFoundError("No module named 'vl_convert'"))
        self.stop()
        # In its own session, so that Ctrl-C reaches only us.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        pickle.dump(sys.path, self._process.stdin)


@atexit.register
def _stop() -> None:
    if renderer := _renderers.get(os.getpid()):
        renderer.stop()
