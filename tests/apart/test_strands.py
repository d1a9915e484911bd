import asyncio
import gc
from dataclasses import replace

import pytest
from pydantic import BaseModel
from strands import Agent, ToolContext, tool
from strands.hooks import (
    AfterToolCallEvent,
    AfterToolsEvent,
    BeforeInvocationEvent,
    BeforeModelCallEvent,
    BeforeToolCallEvent,
)
from strands.interventions import Deny, InterventionHandler
from strands.middleware import InvokeModelStage, ModelStopReason
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage
from strands.tools import ToolProvider
from strands.tools.decorator import DecoratedFunctionTool
from strands.tools.executors import _executor

from portact import ActionOutput, BaseAction, Media, ResumeError, UnsupportedVersion, action
from portact.testing import ReplayError, ScriptedModel, call, calls, harnesses, record, say, turns
from portact.testing.conformance import Conformance
from portact.testing.conformance.samples import Add, declared
from portact_adapters.strands import _compat
from portact_adapters.strands.isolation import copy_for_run
from tests.adapters.driving import Driving, echo, echo_script, guarded
from tests.apart.outcomes import Outcomes, assert_blocked
from tests.conversations.process_checks import ProcessChecks

(HARNESS,) = harnesses("strands")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


class TestConformance(Conformance):
    harness = HARNESS


class TestProcesses(ProcessChecks):
    @pytest.fixture
    def harness(self):
        return HARNESS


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
    assert (output.media, output.note) == ([Media(b"PNG", "image/png")], "A dot.")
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


def answering(text, stop_reason):
    """Middleware that replies in the model's place."""

    async def middleware(context, proceed):
        usage = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
        yield ModelStopReason(
            stop_reason, {"role": "assistant", "content": [{"text": text}]}, usage, {"latencyMs": 0}
        )

    return middleware


class TestOutcomes(Outcomes):
    harness = HARNESS

    @pytest.mark.parametrize("point", [BeforeInvocationEvent, BeforeModelCallEvent])
    def test_hook_that_cancels_blocks(self, model, point):
        model.play([say("Done.")])
        agent = HARNESS.agent([], model.endpoint)
        agent.add_hook(lambda event: setattr(event, "cancel", "Not here."), point)
        assert_blocked(guarded(agent).run("Go."))
        assert not model.requests

    def test_intervention_that_denies_blocks(self, model):
        class Strict(InterventionHandler):
            name = "strict"

            def before_model_call(self, event):
                return Deny(reason="Not here.")

        assert_blocked(guarded(HARNESS.agent([], model.endpoint, interventions=[Strict()])).run("Go."))

    def test_cancelled_agent_is_blocked(self, model):
        model.play([call("add", a=1), say("Done.")])
        agent = HARNESS.agent([add := Add()], model.endpoint)
        agent.add_hook(lambda event: event.agent.cancel(), BeforeToolCallEvent)
        assert_blocked(guarded(agent).run("Go."))
        assert add.received == []

    def test_providers_guardrail_blocks(self, model):
        agent = HARNESS.agent([], model.endpoint)
        agent.add_middleware(InvokeModelStage, answering("Not here.", "guardrail_intervened"))
        assert_blocked(guarded(agent).run("Go."))

    def test_middleware_may_answer_for_the_model(self, model):
        agent = HARNESS.agent([], model.endpoint)
        agent.add_middleware(InvokeModelStage, answering("From the cache.", "end_turn"))
        assert guarded(agent).run("Go.").output == "From the cache."

    @pytest.mark.parametrize(("a", "output"), [(1, "2"), ("many", "spare")])
    def test_result_that_ends_the_turn_is_an_answer_unless_it_failed(self, model, a, output):
        def end_turn(event: AfterToolsEvent):
            event.end_turn = event.message["content"][0]["toolResult"]["content"][0]["text"]

        model.play([call("add", a=a)])
        assert guarded(HARNESS.agent([Add()], model.endpoint, hooks=[end_turn])).run("Go.").output == output


class TestApproval:
    @pytest.fixture
    def pay(self):
        return Add().with_options(requires_approval=True)

    def test_later_call_with_the_same_id_asks_again(self, model, pay):
        model.play([*(replace(call("add", a=a), call_id="same") for a in (1, 900)), say("Done.")])
        guard = guarded(HARNESS.agent([pay], model.endpoint))
        second = guard.resume(guard.run("Go."), True)
        assert (second.output[0].reason["arguments"]["a"], pay.received) == (900, [(1, 1)])
        with pytest.raises(ResumeError):
            guard.resume(second)

    def test_arguments_that_change_during_the_pause_ask_again(self, model, pay):
        def rewrite(event: BeforeToolCallEvent):
            event.tool_use = {**event.tool_use, "input": {"a": amounts.pop(0)}}

        amounts = [1, 900, 900]
        model.play([call("add", a=1), say("Done.")])
        guard = guarded(HARNESS.agent([pay], model.endpoint, hooks=[rewrite]))
        second = guard.resume(guard.run("Go."), True)
        assert (second.status, pay.received) == ("paused", [])
        assert (guard.resume(second, True).output, pay.received) == ("Done.", [(900, 1)])

    def test_calls_that_share_an_id_ask_separately(self, model, pay):
        model.play([replace(calls(call("add", a=1), call("add", a=900)), call_id="same"), say("Done.")])
        agent = HARNESS.agent([pay], model.endpoint)
        small = next(each for each in agent("Go.").interrupts if each.reason["arguments"]["a"] == 1)
        agent([{"interruptResponse": {"interruptId": small.id, "response": True}}])
        assert pay.received == [(1, 1)]

    def test_hook_that_repeats_a_call_does_not_reuse_its_approval(self, model, pay):
        def repeat(event: AfterToolCallEvent):
            event.retry = next(retries)

        retries = iter([True, False])
        model.play([call("add", a=1), say("Done.")])
        agent = HARNESS.agent([pay], model.endpoint, hooks=[repeat])
        (asked,) = agent("Go.").interrupts
        agent([{"interruptResponse": {"interruptId": asked.id, "response": True}}])
        assert pay.received == [(1, 1)]


class TestCopyForRun:
    def test_state_that_strands_adds_later_is_not_shared(self, model, monkeypatch):
        def with_new_state(self, *args, **kwargs):
            self._scratch = []
            original(self, *args, **kwargs)

        original = Agent.__init__
        monkeypatch.setattr(Agent, "__init__", with_new_state)
        agent = HARNESS.agent([], model.endpoint)
        assert copy_for_run(agent)._scratch is not agent._scratch

    def test_only_known_objects_are_shared_or_built_anew(self, model):
        """When this fails on a new version of Strands, check that the new field is on the right side."""
        agent = HARNESS.agent([], model.endpoint, system_prompt="Be brief.")
        copied = vars(copy_for_run(agent))
        objects = {
            name: value for name, value in vars(agent).items() if not isinstance(value, str | int | None)
        }
        shared = {name for name, value in objects.items() if copied[name] is value}
        assert shared == {
            "model",
            "callback_handler",
            "tool_executor",
            "tracer",
            "trace_attributes",
            "baggage_attributes",
            "_sandbox",
            "_system_prompt_content",
        }
        assert objects.keys() - shared == {
            "messages",
            "state",
            "hooks",
            "conversation_manager",
            "event_loop_metrics",
            "tool_caller",
            "tool_registry",
            "_cancel_lock",
            "_cancel_signal",
            "_concurrency",
            "_interrupt_state",
            "_intervention_registry",
            "_middleware_registry",
            "_model_state",
            "_plugin_registry",
            "_retry_strategy",
        }

    def test_subclass_prompt_and_messages_are_kept(self, model):
        class Clerk(Agent):
            pass

        earlier = [{"role": role, "content": [{"text": "Plums."}]} for role in ("user", "assistant")]
        clerk = Clerk(
            HARNESS.build([], model.endpoint).model, earlier, system_prompt="Be brief.", callback_handler=None
        )
        clerk.add_hook(lambda event: kinds.append(type(event.agent)), BeforeInvocationEvent)
        kinds = []
        model.play([say("Yes.")])
        guarded(clerk).run("Go.")
        assert (kinds, model.requests[0].text) == ([Clerk], "Be brief.\nPlums.\nPlums.\nGo.")
        assert len(clerk.messages) == 2


class TestPrivateNames:
    def test_each_is_there(self, model):
        class Spy(type(echo.as_tool("strands"))):
            def stream(self, use, state, **extras):
                found.update(extras)
                return super().stream(use, state, **extras)

        found = {"_executor", *vars(_executor), *vars(DecoratedFunctionTool)}
        agent = HARNESS.build([Spy(echo)], model.endpoint)
        agent.tool.echo(text="tea")
        assert set(_compat.PRIVATE_NAMES) <= {*found, *vars(agent), *vars(agent._middleware_registry)}

    @pytest.mark.parametrize("name", ["_session_manager", "_middleware_registry", "_handlers"])
    def test_guard_says_which_is_missing(self, model, name):
        agent = HARNESS.agent([Add()], model.endpoint)
        delattr(agent._middleware_registry if name == "_handlers" else agent, name)
        error = guarded(agent).run("Go.").error
        assert isinstance(error, UnsupportedVersion) and name in str(error)

    def test_only_recording_needs_the_tool_runner(self, model, monkeypatch, tmp_path):
        monkeypatch.delattr(_executor, "_run_tool")
        model.play([say("Done.")])
        assert guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.").output == "Done."
        with pytest.raises(ReplayError, match="has no _run_tool"), record(tmp_path / "run.jsonl"):
            guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.")

    def test_only_approval_needs_the_tool_context(self, model, monkeypatch):
        monkeypatch.setattr(_executor, "_accepts_var_kwargs", lambda function: False)
        add = Add().with_options(requires_approval=lambda a: a > 9)
        model.play([call("add", a=1), call("add", a=10), say("Done.")])
        guarded(HARNESS.agent([add], model.endpoint)).run("Go.")
        assert add.received == [(1, 1)] and "_tool_context" in model.requests[-1].results[1]
