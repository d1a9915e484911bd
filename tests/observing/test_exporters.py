"""Real SDKs send to a receiver on loopback. Each sets the global provider, so each has its own process."""

import gzip
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

RUN = """
import portact
from portact import Route, RouterAgent, SafeReactAgent, action

@action
def square(number: int) -> int:
    "Square a number."
    return number * number

portact.instrument()
SafeReactAgent(lambda query: 1 / 0, fallback=RouterAgent([Route(square, match=r"(?P<number>7)")])).run("7")
"""
SET_UP = {
    "otlp": """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url + "/v1/traces")))
trace.set_tracer_provider(provider)
""",
    "logfire": """
import logfire

logfire.configure(send_to_logfire=True, token="test", advanced=logfire.AdvancedOptions(base_url=url))
""",
    "langfuse": """
from langfuse import Langfuse

Langfuse(public_key="test", secret_key="test", base_url=url)
""",
}


@pytest.fixture
def receiver():
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path.endswith("/v1/traces"):
                packed = self.headers["Content-Encoding"] == "gzip"
                sent = ExportTraceServiceRequest.FromString(gzip.decompress(body) if packed else body)
                spans.extend(s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("sdk", SET_UP)
def test_the_spans_arrive(sdk, receiver, tmp_path):
    url, spans = receiver
    program = f"url = {url!r}\n{SET_UP[sdk]}{RUN}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True, timeout=120)
    by_name = {span.name: span for span in spans}
    guard, router, tool = (
        by_name[name]
        for name in ("invoke_agent SafeReactAgent", "invoke_agent RouterAgent", "execute_tool square")
    )
    assert (tool.parent_span_id, router.parent_span_id) == (router.span_id, guard.span_id)
    assert {each.key: each.value.string_value for each in guard.attributes}["portact.stop_reason"] == "error"
