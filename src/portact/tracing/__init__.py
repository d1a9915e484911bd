"""OpenTelemetry spans and metrics, by the GenAI conventions."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Self

from portact.calls.observers import Observer
from portact.errors import MissingExtra
from portact.run.observers import observers

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

__all__ = ["Instrumentation", "instrument"]


class Instrumentation:
    """Tracing that is on. `close()`, or the end of a `with` block, turns it off."""

    def __init__(self, tracer: Observer) -> None:
        self._tracer = tracer

    def close(self) -> None:
        """Turn tracing off."""
        with suppress(ValueError):
            observers.remove(self._tracer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


def instrument(
    *,
    content: bool = False,
    model_spans: bool = False,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> Instrumentation:
    """Trace every agent and tool call of this process. A second call replaces the first.

    Args:
        content: Also send queries, replies, arguments and results. Keys are masked.
        model_spans: Also make a span of each model request. Leave it off if a framework or a model
            client traces its own, or the backend counts their tokens twice.
        tracer_provider: By default the application's global one, as for `meter_provider`.
    """
    try:
        from portact.tracing.tracer import Tracer
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("otel", error) from error
    tracer = Tracer(content, model_spans, tracer_provider, meter_provider)
    observers[:] = [*(observer for observer in observers if not isinstance(observer, Tracer)), tracer]
    return Instrumentation(tracer)
