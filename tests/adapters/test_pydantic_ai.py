import asyncio
import pickle

import pytest
from pydantic_ai import ApprovalRequired, CallDeferred, DeferredToolRequests, ModelRetry, Tool

from portact import BaseAction, action
from portact.testing import call, harnesses, say

(HARNESS,) = harnesses("pydantic_ai")


@action
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def repeat(request):
    return say(request.results[-1])


def raising(error):
    def stop():
        raise error

    return action(stop)


@pytest.mark.parametrize("text", ['{"a": 20000000, "b": 30000000}', '{"a": 4'])
def test_streaming(model, text):
    async def main():
        async with HARNESS.agent([add], model.endpoint).run_stream("Go.") as stream:
            return "".join([piece async for piece in stream.stream_text(delta=True, debounce_by=None)])

    model.play([call("add", text), repeat])
    assert asyncio.run(main()) == add.invoke(text).text
    assert all(request.body["stream"] for request in model.requests)


@pytest.mark.parametrize(("error", "kind"), [(ApprovalRequired(), "approvals"), (CallDeferred(), "calls")])
def test_deferral_passes_through(model, error, kind):
    model.play([call("stop")])
    agent = HARNESS.agent([raising(error)], model.endpoint, output_type=[str, DeferredToolRequests])
    assert [part.tool_name for part in getattr(HARNESS.ask(agent, "Go."), kind)] == ["stop"]


def test_model_retry_passes_through(model):
    model.play([call("stop"), say("done")])
    result = HARNESS.agent([raising(ModelRetry("Once more."))], model.endpoint).run_sync("Go.")
    assert "Once more." in model.requests[1].results[0]
    assert "ModelRetry" not in model.requests[1].results[0]
    assert result.output == "done"


def test_keywords_go_to_the_tool():
    native = add.as_pydantic_ai_tool(sequential=True, name="plus")
    assert isinstance(native, Tool)
    assert (native.tool_def.name, native.tool_def.sequential, native.description) == (
        "plus",
        True,
        add.description,
    )


def test_tool_survives_pickling(model):
    model.play([call("add", a=2), repeat])
    native = pickle.loads(pickle.dumps(add.as_pydantic_ai_tool()))
    assert HARNESS.ask(HARNESS.build([native], model.endpoint), "Go.") == "3"


def test_overridden_export(model):
    class Shout(BaseAction):
        def execute(self, text: str):
            return text.upper()

        def _create_pydantic_ai_tool(self):
            return Tool(self.execute, name="native")

    model.play([call("native", text="a"), repeat])
    assert HARNESS.ask(HARNESS.agent([Shout()], model.endpoint), "Go.") == "A"


# What the adapter leans on, and Pydantic AI does not document.


def test_replaced_validator_spends_no_retries(model):
    model.play([call("add", "[1]"), call("add", "{"), call("add", "{a: 2}"), repeat])
    assert HARNESS.ask(HARNESS.agent([add], model.endpoint, retries=0), "Go.") == "3"


def test_open_objects_are_sent_open(model):
    schema = {"properties": {"labels": {"type": "object"}}, "required": ["labels"]}
    model.play([say("done")])
    HARNESS.ask(HARNESS.agent([BaseAction.from_schema("tag", "", schema, dict)], model.endpoint), "Go.")
    sent = model.requests[0].tools["tag"]
    assert not sent.get("strict")
    assert "additionalProperties" not in str(sent)
