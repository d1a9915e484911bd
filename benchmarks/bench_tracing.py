"""What `instrument()` adds to a guarded run of two requests and one tool call, with the real SDK."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.measure import paired
from benchmarks.model_process import model_process
from portact import SafeReactAgent, action, instrument
from portact.run.observers import observers
from portact.testing import call, harnesses, say, turns

SCRIPT = turns(call("add", a=2), say("It is 3."))


@action
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def measure():
    with model_process(f"{__name__}:SCRIPT") as endpoint:
        for harness in harnesses("smolagents", "langchain", "pydantic_ai"):
            guard = SafeReactAgent(harness.agent([add], endpoint))
            yield traced_against_not(f"CPU time, traced against untraced: {harness}", guard, 1.10)
            yield traced_against_not("  with model_spans=True", guard, None, model_spans=True)


def traced_against_not(label, guard, limit, **options):
    """Spans are batched and kept in memory: encoding and sending them is the exporter's own cost."""
    exporter, spans = InMemorySpanExporter(), TracerProvider()
    spans.add_span_processor(BatchSpanProcessor(exporter))

    def run(watching):
        observers[:] = watching  # A program calls `instrument` once, so its set-up is no part of a run.
        assert guard.run("Add one to two.").status == "answered"

    meters = MeterProvider([InMemoryMetricReader()])
    with instrument(tracer_provider=spans, meter_provider=meters, **options):
        on = list(observers)
        ratio = paired(label, lambda: run(on), lambda: run([]), limit)
    spans.shutdown()
    assert exporter.get_finished_spans()
    return ratio
