import asyncio
import math
from dataclasses import replace

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

import portact
from portact import LLM, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.testing import Fault, Reply, call, calls, say, turns

HEALTHY = turns(call("square", number=7), say("It is 49."))


def square(number: int) -> int:
    """Square a number.

    Args:
        number: Any whole number.
    """
    return number * number


class Traces:
    def __init__(self):
        self.exporter, self.reader, self.provider = (
            InMemorySpanExporter(),
            InMemoryMetricReader(),
            TracerProvider(),
        )
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader])
        self.span = self.provider.get_tracer("app").start_as_current_span

    def on(self, **options):
        return portact.instrument(tracer_provider=self.provider, meter_provider=self.meters, **options)

    def take(self):
        """Each span under the names of its ancestors, in the order in which they started."""
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}
        self.exporter.clear()

        def path(span):
            return f"{path(spans[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return [(path(span), span) for span in sorted(spans.values(), key=lambda span: span.start_time)]

    def paths(self):
        return [path for path, _ in self.take()]


@pytest.fixture
def traces():
    traces = Traces()
    with traces.on(model_spans=True):
        yield traces


def guarded(agent, **limits):
    return SafeReactAgent(
        agent, fallback=RouterAgent([Route(action(square), match=r"(?P<number>\d+)")]), **limits
    )


@pytest.mark.parametrize("is_action", [True, False], ids=["action", "own tool"])
@pytest.mark.parametrize("is_async", [False, True], ids=["run", "arun"])
def test_every_framework_gives_the_same_spans(is_action, is_async, frameworks, model, traces):
    def spans_of(framework):
        tool = action(square).as_tool(framework.framework) if is_action else framework.own_tool(square)
        guard = guarded(framework.build([tool], model.endpoint), max_steps=1)
        asyncio.run(guard.arun("Square 8.")) if is_async else guard.run("Square 8.")
        return [
            (path, span.kind, span.status.status_code, {**span.attributes, "gen_ai.tool.call.id": None})
            for path, span in traces.take()
        ]

    model.play(HEALTHY)
    first, *others = map(spans_of, frameworks)
    assert others == [first, first]
    assert [path.removeprefix("invoke_agent SafeReactAgent") for path, *_ in first] == [
        "",
        " > chat gpt-4o",
        " > execute_tool square",
        " > invoke_agent RouterAgent",
        " > invoke_agent RouterAgent > execute_tool square",
    ]


def test_spans_nest_across_threads_and_under_the_application(harness, model, traces):
    @action(read_only=True, timeout=30)
    def look(shelf: int) -> str:
        """Look at a shelf."""
        with traces.span("database"):
            return "empty"

    model.play([calls(*(call("look", shelf=shelf) for shelf in range(3))), say("Nothing.")])
    with traces.span("request"):
        SafeReactAgent(harness.agent([look], model.endpoint)).run("Look.")
    paths = traces.paths()
    assert paths.count("request > invoke_agent SafeReactAgent > execute_tool look > database") == 3
    assert len(paths) == 10


def test_spans_nest_under_a_frameworks_own(frameworks, model, traces):
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    own = Instrumentation(settings=InstrumentationSettings(tracer_provider=traces.provider))
    model.play(HEALTHY)
    agent = frameworks[2].agent([action(square)], model.endpoint, name="clerk", capabilities=[own])
    with traces.on():
        SafeReactAgent(agent).run("Square 7.")
    assert [path for path, span in traces.take() if span.instrumentation_scope.name == "portact"] == [
        "invoke_agent SafeReactAgent",
        "invoke_agent SafeReactAgent > invoke_agent clerk > execute_tool square > execute_tool square",
    ]


def test_an_agent_inside_a_tool_nests_under_it(model, traces):
    llm = LLM("openai/gpt-4o", api_base=model.base_url)
    model.play([call("clerk", query="Square 7."), call("square", number=7), say("49"), say("It is 49.")])
    ReActAgent(llm, [ReActAgent(llm, [square]).as_action("clerk", "Squares.")]).run("Square 7.")
    spans = traces.take()
    inner = "invoke_agent ReActAgent > execute_tool clerk > invoke_agent ReActAgent"
    assert [path for path, _ in spans if "square" in path] == [f"{inner} > execute_tool square"]
    assert len(spans) == 8
    assert spans[1][1].attributes["gen_ai.provider.name"] == "openai"


@pytest.mark.parametrize(("protocol", "provider"), [("bedrock", "aws.bedrock"), ("gemini", "gcp.gemini")])
def test_a_request_has_the_conventions_provider_and_its_cached_tokens(model, traces, protocol, provider):
    endpoint = model.endpoint_for(protocol)
    model.play([Reply(text="49", cached_tokens=60)])
    ReActAgent(LLM(endpoint.litellm_model, **endpoint.litellm_options), [square]).run("Square 7.")
    told = traces.take()[1][1].attributes
    assert told["gen_ai.provider.name"] == provider
    assert (told["gen_ai.usage.input_tokens"], told["gen_ai.usage.cache_read.input_tokens"]) == (100, 60)


def test_a_fallback_is_told_with_its_reason(frameworks, model, traces):
    model.play([call("square", number=7)])
    guarded(frameworks[1].agent([action(square)], model.endpoint)).run("Square 8.")
    root = traces.take()[0][1]
    told = {"portact.fallback": "RouterAgent", "portact.stop_reason": "loop"}
    assert (told | {"portact.status": "fallback"}).items() <= root.attributes.items()
    (event,) = root.events
    assert told.items() <= event.attributes.items()
    assert root.start_time < event.timestamp < root.end_time
    assert root.status.status_code is StatusCode.UNSET


@pytest.mark.parametrize("what", ["model", "action", "own tool"])
@pytest.mark.slow
def test_what_hangs_has_a_span_that_ends_with_the_run(what, framework, model, traces, released):
    hang = Fault.tools(released)[1]
    tool = framework.own_tool(hang) if what == "own tool" else action(hang).as_tool(framework.framework)
    model.play([Reply(delay=math.inf) if what == "model" else call("inspect_bay", how="hang")])
    SafeReactAgent(framework.build([tool], model.endpoint), timeout=0.7).run("Look.")
    errors = [span.attributes["error.type"] for _, span in traces.take() if not span.status.is_ok]
    assert errors == ["timeout", "no_reply" if what == "model" else "abandoned"]


@pytest.mark.parametrize("arguments", [{"number": 3}, {"number": "many"}, '{"number": '])
def test_a_direct_call_has_a_span_even_if_it_is_refused(arguments, traces):
    output = action(square).invoke(arguments)
    ((path, span),) = traces.take()
    assert (path, span.attributes["gen_ai.operation.name"]) == ("execute_tool square", "execute_tool")
    assert span.status.is_ok is output.ok


def test_content_is_left_out_unless_asked_for_and_keys_always_are(framework, model, traces, monkeypatch):
    monkeypatch.setenv("BANK_API_KEY", "hunter2-hunter2")

    @action
    def pay(payee: str) -> str:
        """Pay someone."""
        raise RuntimeError(f"{payee} refused hunter2-hunter2")

    def told():
        guard = SafeReactAgent(framework.agent([pay], model.endpoint), fallback=lambda query: "Sorry, Cyd.")
        guard.run("Pay my aunt.")
        return "".join(span.to_json() for _, span in traces.take())

    model.play(turns(call("pay", payee="Ana"), replace(say("Bad key hunter2-hunter2"), status=401)))
    private = ["my aunt", "Ana refused", "Sorry, Cyd", "hunter2", "Ana"]
    assert [text for text in private if text in told()] == []
    with traces.on(content=True, model_spans=True):
        said = told()
    assert [text for text in private if text not in said] == ["hunter2"]


def test_metrics_count_tokens_time_and_runs(frameworks, model, traces):
    model.play(HEALTHY)
    guarded(frameworks[2].agent([action(square)], model.endpoint)).run("Square 7.")
    (scope,) = traces.reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}
    tokens = {p.attributes["gen_ai.token.type"]: p.sum for p in points["gen_ai.client.token.usage"]}
    timed = {
        p.attributes["gen_ai.operation.name"]: p.count for p in points["gen_ai.client.operation.duration"]
    }
    assert (tokens, timed) == (
        {"input": 200, "output": 20},
        {"chat": 2, "execute_tool": 1, "invoke_agent": 1},
    )
    statuses = [p.attributes.get("portact.status") for p in points["gen_ai.client.operation.duration"]]
    assert list(filter(None, statuses)) == ["answered"]


def test_tokens_count_once_across_nested_runs_and_with_no_model_spans(model, traces):
    llm = LLM("openai/gpt-4o", api_base=model.base_url)
    model.play([call("clerk", query="Square 7."), say("49"), say("It is 49.")])
    with traces.on():
        result = ReActAgent(llm, [ReActAgent(llm, [square]).as_action("clerk", "Squares.")]).run("Square 7.")
    (scope,) = traces.reader.get_metrics_data().resource_metrics[0].scope_metrics
    (tokens,) = (metric for metric in scope.metrics if metric.name == "gen_ai.client.token.usage")
    assert sum(point.sum for point in tokens.data.data_points) == result.usage.tokens == 330
    assert [path for path in traces.paths() if "chat" in path] == []


def test_a_second_call_replaces_the_first_and_closing_turns_it_off(traces):
    with traces.on():
        action(square).invoke({"number": 2})
    action(square).invoke({"number": 2})
    assert traces.paths() == ["execute_tool square"]
