"""For the server: an action's progress as notifications to the client that made the call."""

from __future__ import annotations

import asyncio
import logging
import math
from collections import deque
from typing import Any

from portact.adapter.values import printable

logger = logging.getLogger("portact")

# If an action reports faster than its client reads, the oldest reports are dropped.
_MAX_WAITING = 1000
_LEAST_STEP = 0.001


class ProgressSender:
    """Sends the reports of one call in order. It is used only on the server's event loop."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._waiting: deque[tuple[float, float | None, str]] = deque(maxlen=_MAX_WAITING)
        self._last: float | None = None
        self._task: asyncio.Task[None] | None = None

    def send(self, message: str, done: float | None, total: float | None) -> None:
        """Queue a report. MCP demands a number that grows with each, so one is supplied if need be."""
        done = _finite(done)
        if self._last is None:
            self._last = done or 0
        elif done is not None and done > self._last:
            self._last = done
        else:
            self._last += _LEAST_STEP
        self._waiting.append((self._last, _finite(total), printable(message)))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._send_waiting())

    async def flush(self) -> None:
        """Wait until every report has been sent."""
        if self._task is not None:
            await self._task

    def stop(self) -> None:
        """Drop the reports that wait."""
        self._waiting.clear()

    async def _send_waiting(self) -> None:
        try:
            while self._waiting:
                await self._session.report_progress(*self._waiting.popleft())
        except Exception:  # The client may be gone, and that must not fail the call.
            logger.debug("A progress notification could not be sent", exc_info=True)


def _finite(number: object) -> float | None:
    return number if isinstance(number, int | float) and math.isfinite(number) else None
