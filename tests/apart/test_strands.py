import asyncio
import gc

import pytest
from pydantic import BaseModel
from strands import ToolContext, tool
from strands.hooks import BeforeToolCallEvent
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage
from strands.tools import ToolProvider

from portact import ActionOutput, BaseAction, action
from portact.testing import ScriptedModel, call, harnesses, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add, declared
from tests.adapters.driving import Driving, echo, echo_script, guarded

(HARNESS,) = harnesses("strands")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


class TestConformance(Conformance):
    harness = HARNESS


class TestDriver(Driving):
    harness = HARNESS
    stops = {"10 MB tool result": None}  # Strands cuts the result short, and asks again.

    def test_native_history(self, model):
        turns = [("user", "I like plums."), ("assistant", "Noted.")]
        history = [{"role": role, "content": [{"text": text}]} for role, text in turns]
        self.check_native_history(model, history)
        assert all(message.keys() == {"role", "content"} for message in history)


def test_property_of_any_type_is_not_declared_a_string(model):
    properties = {
        "any": {},
        "mixed": {"enum": [1, "a"]},
        "box": {"type": "object", "properties": {"x": True}},
    }
    model.play([say("Done.")])
    HARNESS.ask(HARNESS.agent([declared("store", properties, [])], model.endpoint), "Go.")
    sent = model.requests[0].tools["store"]["parameters"]["properties"]
    assert all(
        "number" in node["type"] for node in (sent["any"], sent["mixed"], sent["box"]["properties"]["x"])
    )


def test_deps_come_from_the_invocation_state(model):
    model.play(echo_script)
    result = HARNESS.agent([echo], model.endpoint)("tea", invocation_state={"deps": "Ada"})
    assert str(result).strip() == "tea for Ada"


def test_direct_call_is_validated_and_cannot_be_approved(model):
    agent = HARNESS.agent([Add().with_options(requires_approval=lambda a: a > 9)], model.endpoint)
    assert agent.tool.add(a="2")["content"] == [{"text": "3"}]
    refused = agent.tool.add(a=10)
    assert refused["status"] == "error" and "nobody" in refused["content"][0]["text"]


def test_artifact_goes_to_the_stream(model):
    @action
    def draw() -> ActionOutput:
        return ActionOutput("draw", {"mark": "dot"}, note="Drawn.", artifact=True)

    async def streamed():
        events = HARNESS.agent([draw], model.endpoint).stream_async("Go.")
        return [event["tool_stream_event"]["data"] async for event in events if "tool_stream_event" in event]

    model.play([call("draw"), say("Here.")])
    assert asyncio.run(streamed())[0] == {"artifact": {"mark": "dot"}}


def test_guard_repairs_calls_without_the_plugin(model):
    add = Add()
    model.play([call("add", "{'a': 1}"), say("Two.")])
    guarded(HARNESS.build([add.as_tool("strands")], model.endpoint)).run("Go.")
    assert add.received == [(1, 1)]


def test_twin_has_the_hooks_and_leaves_state_and_providers_alone(model):
    class Provider(ToolProvider):
        closed = False

        async def load_tools(self, **_):
            return [Add().as_tool("strands")]

        def add_consumer(self, consumer_id, **_):
            pass

        def remove_consumer(self, consumer_id, **_):
            self.closed = True

    def count(event: BeforeToolCallEvent):
        seen.append(event.agent.state.get("calls"))
        event.agent.state.set("calls", 1)

    seen, provider = [], Provider()
    model.play(turns(call("add", a=1), say("Two.")))
    agent = HARNESS.build(
        [provider], model.endpoint, hooks=[count], state={"calls": 0}, context_manager="auto"
    )
    assert [guarded(agent).run("Go.").output for _ in range(2)] == ["Two.", "Two."]
    gc.collect()
    assert (seen, agent.messages, agent.event_loop_metrics.cycle_count) == ([0, 0], [], 0)
    assert not provider.closed


def test_saved_conversation_goes_on_after_a_stop(model, tmp_path):
    def agent():
        sessions = SnapshotSessionManager("s1", storage=LocalFileStorage(str(tmp_path)))
        return HARNESS.agent([Add()], model.endpoint, session_manager=sessions)

    model.play([say("Noted."), call("add", a=1), say("Plums."), say("Still plums.")])
    guard = guarded(agent(), max_steps=1)
    assert [guard.run(query).output for query in ("I like plums.", "Add.", "Well?")] == [
        "Noted.",
        "spare",
        "Plums.",
    ]
    assert guarded(agent()).run("And now?").output == "Still plums."
    assert all(part in model.requests[-1].text for part in ("I like plums.", "Plums.", "And now?"))


def test_own_limit_is_no_answer(model):
    model.play(turns(call("add", a=1)))
    result = guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.", limits={"turns": 2})
    assert (result.stop_reason, len(model.requests)) == ("max_steps", 2)


def test_structured_answer_is_no_tool_call(model):
    class Total(BaseModel):
        crates: int

    model.play([call("Total", crates=49)])
    result = guarded(HARNESS.build([], model.endpoint, structured_output_model=Total)).run("Go.")
    assert (result.output, list(result.tool_calls)) == (Total(crates=49), [])


def test_checkpoint_is_a_pause(model):
    model.play([call("add", a=1), say("Two.")])
    guard = guarded(HARNESS.agent([Add()], model.endpoint, checkpointing=True))
    assert guard.resume(guard.resume(guard.run("Go."))).output == "Two."


def test_imported_tool_keeps_its_schema_and_exceptions():
    @tool(context=True)
    def count(bay: int, tool_context: ToolContext) -> str:
        """Count the crates.

        Args:
            bay: The bay's number.
        """
        if bay == 9:
            raise OSError("password=swordfish")
        return f"{bay * bay} crates"

    imported = BaseAction.from_tool(count, mask_errors=True)
    assert imported.parameters["properties"] == {
        "bay": {"description": "The bay's number.", "type": "integer"}
    }
    assert imported.invoke({"bay": "7"}).output_value == "49 crates"
    assert imported.invoke({"bay": 9}).text == "Error: count failed with an internal error."
    assert not imported.invoke({"bay": 7, "tool_context": 1}).ok


def test_imported_tool_keeps_files_and_failures():
    @tool
    async def draw(size: int):
        yield "working"
        image = {"image": {"format": "png", "source": {"bytes": b"PNG"}}}
        blocks = [{"text": "A dot."}, image] if size else [{"text": "too small"}]
        yield {"status": "success" if size else "error", "content": blocks}

    imported = BaseAction.from_tool(draw)
    output = imported.invoke({"size": 1})
    assert (output.output_value, output.artifact, output.note) == (b"PNG", True, "A dot.")
    assert imported.invoke({"size": 0}).text == "Error: too small"


def test_imported_tool_keeps_its_interrupt(model):
    @tool(context=True)
    def pay(tool_context: ToolContext) -> str:
        return f"answered {tool_context.interrupt('pay')}"

    assert "nobody" in BaseAction.from_tool(pay).invoke().text
    assert BaseAction.from_tool(pay, approver=lambda request: True).invoke().text == "answered True"
    model.play([call("pay"), say("Done.")])
    guard = guarded(HARNESS.agent([BaseAction.from_tool(pay)], model.endpoint))
    assert guard.resume(guard.run("Go."), "yes").output == "Done."
    assert model.requests[-1].results == ["answered yes"]
