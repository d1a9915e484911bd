"""The metrics of a run, which are recorded together when it ends."""

from __future__ import annotations

from collections import deque
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram

    from portact.tracing.attributes import Attributes


class Measurements:
    """Between two pieces of a framework's work the SDK's code is cold, and costs several times as much."""

    def __init__(self, *, held: bool) -> None:
        self.held = held
        self._waiting: deque[tuple[Histogram, float, Attributes]] = deque()

    def add(self, histogram: Histogram, value: float, labels: Attributes) -> None:
        self._waiting.append((histogram, value, labels))
        if not self.held:
            self.release()

    def release(self) -> None:
        """Record what waits. Whatever outlives the run is recorded at once."""
        self.held = False
        while self._waiting:
            try:
                histogram, value, labels = self._waiting.popleft()
            except IndexError:  # Another thread took the last one.
                return
            histogram.record(value, labels)


_OUTSIDE_A_RUN = Measurements(held=False)
measurements: ContextVar[Measurements] = ContextVar("portact_measurements", default=_OUTSIDE_A_RUN)
