"""`Operation`: the span and the duration metric of one run, request or tool call."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from opentelemetry import context, metrics, trace
from opentelemetry.trace import SpanKind, StatusCode

from portact.concurrency.cancel_scope import CancelScope, Stop
from portact.frameworks import is_pause

if TYPE_CHECKING:
    from portact.tracing.attributes import Attributes

T = TypeVar("T")


class Operation:
    """One traced piece of work. It ends once, though both the work and a stop may try to end it.

    Unless `around` is used, the span is made only at the end, and dated back to the start.

    Attributes:
        labels: They describe both the span and its duration, so they take few values.
    """

    def __init__(
        self,
        tracer: trace.Tracer,
        duration: metrics.Histogram,
        subject: str,
        labels: Attributes,
        details: Attributes | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> None:
        self.labels, self.parent, self.started = labels, context.get_current(), time.time_ns()
        self.span: trace.Span = trace.INVALID_SPAN
        self._name, self._kind = f"{labels['gen_ai.operation.name']} {subject}", kind
        self._attributes = labels | (details or {})
        self._tracer, self._duration = tracer, duration
        self._open = threading.Lock()

    def end(self, details: Attributes | None = None, error: str | None = None) -> None:
        """End the span, and record the duration. `error` is only a type, as a message may quote a key."""
        if not self._open.acquire(blocking=False):
            return
        ended = time.time_ns()
        if self.span is trace.INVALID_SPAN:
            self.span = self._start(self._attributes | (details or {}))
        elif details:
            self.span.set_attributes(details)
        if error is not None:
            self.labels["error.type"] = error
            self.span.set_attribute("error.type", error)
            self.span.set_status(StatusCode.ERROR)
        self.span.end(ended)
        self._duration.record((ended - self.started) / 1e9, self.labels)

    async def around(self, proceed: Callable[[], Awaitable[T]], scope: CancelScope | None) -> T:
        """Await `proceed` with the span current. Cancelling `scope` ends the span, as work may hang."""
        self.span = self._start(self._attributes)
        token = context.attach(trace.set_span_in_context(self.span, self.parent))
        try:
            if scope is None:
                return await proceed()
            with scope.on_cancel(partial(self.end, None, "abandoned")):
                return await proceed()
        except BaseException as error:
            if is_pause(error):
                self.end({"portact.status": "paused"})
            else:
                self.end(error="abandoned" if isinstance(error, Stop) else type(error).__name__)
            raise
        finally:
            context.detach(token)

    def _start(self, attributes: Attributes) -> trace.Span:
        return self._tracer.start_span(
            self._name, self.parent, self._kind, attributes, start_time=self.started
        )
