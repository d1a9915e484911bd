"""Conversations with a Strands agent: the common checks, sessions, its own interrupts, and its blocks."""

import asyncio
import json
from contextlib import suppress

import pytest
from pydantic import BaseModel
from strands import ToolContext, tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.middleware import ExecuteToolStage, ToolResultEvent
from strands.session import FileSessionManager, SnapshotSessionManager
from strands.storage import LocalFileStorage

from portact import ActionContext, DefinitionError, Media, SafeReactAgent, action
from portact.policies import Decision
from portact.testing import Reply, call, harnesses, say
from portact_adapters.strands.driver import StrandsDriver
from tests.conversations.checks import ConversationChecks, shows_photo
from tests.conversations.conftest import model, served, shop, store  # noqa: F401
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO, DyingStore, Killed, in_turns, is_valid

# ruff: noqa: F811

(HARNESS,) = harnesses("strands")
IMAGE = {"image": {"format": "png", "source": {"bytes": PHOTO.data}}}


class TestStrands(ConversationChecks):
    @pytest.fixture
    def harness(self, monkeypatch):
        # This environment lacks LiteLLM, which portact's own agent needs.
        monkeypatch.setattr(
            "tests.conversations.checks.own_agent",
            lambda actions, model: HARNESS.agent(actions, model.endpoint),
        )
        return HARNESS


@tool(context=True)
def pay(tool_context: ToolContext) -> str:
    """Pay."""
    return f"answered {tool_context.interrupt('pay', reason='Sure?')}"


@pytest.mark.filterwarnings("ignore:FileSessionManager is deprecated")
class TestSession:
    @pytest.fixture(params=["snapshots", "files"])
    def guard(self, request, model, shop, store, tmp_path):
        def guard(**options):
            if request.param == "files":
                session = FileSessionManager("s1", storage_dir=str(tmp_path))
            else:
                session = SnapshotSessionManager("s1", storage=LocalFileStorage(str(tmp_path)))
            tools = [pay, *(each.as_tool("strands") for each in shop.actions)]
            agent = HARNESS.build(tools, model.endpoint, session_manager=session)
            return SafeReactAgent(agent, **{"store": store, **options})

        return guard

    def test_it_holds_a_resumed_request_once(self, guard, model, shop):
        model.play([call("refund", order=7), say("Done."), say("Yes.")])
        token = guard().run("Refund 7.").token
        assert guard().resume(token, True).output == "Done."
        guard().run("Really?")
        assert " ".join(model.requests[-1].text.split()) == "Refund 7. refunded order 7 Done. Really?"
        assert is_valid(model.requests[-1].messages) and shop.effects == [("refund", 7)]

    def test_a_message_during_a_pause(self, guard, model, shop):
        model.play([call("refund", order=7), say("Hello."), say("Done.")])
        paused = guard().run("Refund 7.")
        assert guard().run("Hello?").output == "Hello."
        assert guard().resume(paused.token, True).output == "Done."
        last = model.requests[-1].messages
        ids = [each["tool_call_id"] for each in last if each["role"] == "tool"]
        assert (last[-1]["content"], len(set(ids))) == ("refunded order 7", len(ids))
        assert all(is_valid(request.messages) for request in model.requests)

    @pytest.mark.parametrize("writes", [2, 3])
    def test_a_takeover(self, guard, model, shop, writes):
        dying = DyingStore()
        model.play(in_turns(call("email", text="Hi")))
        dying.writes_left = writes
        with suppress(Killed):
            guard(store=dying).run("Mail.", request_id="r")
        dying.writes_left = None
        assert guard(store=dying).run("Mail.", request_id="r").status == "answered"
        last = model.requests[-1]
        assert (last.text.count("Mail."), len(last.results), shop.effects) == (1, 1, [("email", "Hi")])

    def test_its_own_interrupt_is_resumed(self, guard, model):
        model.play(in_turns(call("pay")))
        token = guard().run("Pay.").token
        assert guard().resume(token, True).output == "answered True"

    @pytest.mark.parametrize("guard", ["snapshots"], indirect=True)
    @pytest.mark.parametrize("asked", [call("pay"), call("refund", order=7)], ids=["interrupt", "approval"])
    def test_a_worker_that_started_earlier_reads_it_again(self, guard, model, asked):
        model.play([say("Noted."), asked, say("Done.")])
        earlier = guard()
        guard().run("I like plums.")
        assert earlier.resume(guard().run("Go.").token, True).output == "Done."
        assert [model.requests[-1].text.count(part) for part in ("plums", "Go.")] == [1, 1]

    def test_a_message_during_its_own_interrupt(self, guard, model):
        model.play([call("pay"), say("Hello.")])
        assert guard().run("Pay.").status == "paused"
        assert guard().run("Hello?").output == "Hello."
        assert is_valid(model.requests[-1].messages)

    def test_a_fallback_reads_it(self, guard, model):
        model.play([call("look_up", order=1), say("Open."), Reply(status=401)])
        guard().run("Order 1?")
        history = guard(fallback=lambda query, history: history).run("And now?").output
        assert [each["content"] for each in history] == ["Order 1?", None, "order 1 is open", "Open."]


@pytest.mark.parametrize(
    ("answer", "shown"), [(True, True), (False, False), (Decision(True, {"a": 1}), False)]
)
def test_its_own_interrupt_is_saved(model, store, answer, shown):
    def guard():
        return SafeReactAgent(HARNESS.build([pay], model.endpoint), store=store)

    model.play(in_turns(call("pay")))
    paused = guard().run(["Pay.", PHOTO])
    assert [(each.tool, each.arguments) for each in paused.approvals] == [("pay", {"reason": "Sure?"})]
    assert guard().resume(paused.token, answer).output == f"answered {shown}"
    assert shows_photo(model.requests[-1])


def test_no_fallback_makes_a_denied_call(model, shop):
    model.play([call("email", text="Hi"), Reply(status=401)])
    agent = HARNESS.agent(shop.actions, model.endpoint)
    agent.add_hook(lambda event: setattr(event, "cancel_tool", "No mail."), BeforeToolCallEvent)
    result = SafeReactAgent(agent, fallback=lambda query: shop.email.invoke({"text": "Hi"})).run("Mail.")
    assert (result.stop_reason, shop.effects) == ("blocked", [])


def test_no_fallback_makes_a_call_that_middleware_denied(model, shop):
    async def deny(context, proceed):
        use_id = context.tool_use["toolUseId"]
        yield ToolResultEvent({"toolUseId": use_id, "status": "error", "content": [{"text": "No mail."}]})

    model.play([call("email", text="Hi"), Reply(status=401)])
    agent = HARNESS.agent(shop.actions, model.endpoint)
    agent.add_middleware(ExecuteToolStage, deny)
    result = SafeReactAgent(agent, fallback=lambda query: shop.email.invoke({"text": "Hi"})).run("Mail.")
    assert (result.stop_reason, shop.effects) == ("blocked", [])


def test_a_system_message_keeps_its_role(model):
    agent = HARNESS.agent([], model.endpoint, system_prompt="Be brief.")
    SafeReactAgent(agent).run("Hi.", history=[{"role": "system", "content": "Be kind."}])
    system = json.dumps([each for each in model.requests[0].messages if each["role"] == "system"])
    assert "Be brief." in system and "Be kind." in system and agent.system_prompt == "Be brief."


def test_a_file_that_it_cannot_carry_is_refused(model):
    with pytest.raises(DefinitionError, match="type that Strands lacks"):
        SafeReactAgent(HARNESS.agent([], model.endpoint)).run(["Open it.", Media(b"PK", "application/zip")])


def test_a_picture_from_its_own_tool_is_in_the_messages(model):
    @tool
    def snap() -> dict:
        """Take a photo."""
        return {"status": "success", "content": [{"text": "A dot."}, IMAGE]}

    model.play([call("snap"), say("Red.")])
    result = SafeReactAgent(HARNESS.build([snap], model.endpoint)).run("Look.")
    assert result.messages[2]["portact"]["attachments"] == [PHOTO.to_part()]


def test_reasoning_comes_back_from_json(model, shop):
    def block(start, delta):
        return [
            {"contentBlockStart": {"start": start}},
            {"contentBlockDelta": {"delta": delta}},
            {"contentBlockStop": {}},
        ]

    async def stream(messages, *args, **kwargs):
        prompts.append([message["content"] for message in messages])
        blocks, reason = block({}, {"text": "Open."}), "end_turn"
        if len(prompts) == 1:
            blocks, reason = (
                [*block({}, thought), *block({"toolUse": use}, {"toolUse": {"input": '{"order": 1}'}})],
                "tool_use",
            )
        for chunk in [
            {"messageStart": {"role": "assistant"}},
            *blocks,
            {"messageStop": {"stopReason": reason}},
        ]:
            yield chunk

    thought = {"reasoningContent": {"redactedContent": b"\xff"}}
    use = {"toolUseId": "c1", "name": "look_up", "reasoningSignature": "signed"}
    prompts = []
    agent = HARNESS.agent(shop.actions, model.endpoint)
    agent.model.stream = stream
    guard = SafeReactAgent(agent)
    guard.run("Sure?", history=json.loads(json.dumps(guard.run("Order 1?").messages)))
    assert prompts[-1][1] == [thought, {"toolUse": {**use, "input": {"order": 1}}}]


def test_pictures_and_progress_with_no_guard(model):
    @action
    def snap(context: ActionContext) -> Media:
        """Take a photo."""
        context.progress("Focusing", 1, 2)
        return PHOTO

    async def streamed():
        stream = HARNESS.agent([snap], model.endpoint).stream_async("Look.")
        return [event["tool_stream_event"]["data"] async for event in stream if "tool_stream_event" in event]

    model.play([call("snap"), say("Red.")])
    assert asyncio.run(streamed())[0] == {"progress": {"message": "Focusing", "done": 1, "total": 2}}
    assert shows_photo(model.requests[-1])


def test_the_output_type_is_known(model):
    class Total(BaseModel):
        crates: int

    assert (
        StrandsDriver(HARNESS.build([], model.endpoint, structured_output_model=Total)).output_type is Total
    )


@pytest.mark.slow
def test_a_hook_sees_an_approved_calls_result(model, shop, store):
    def hide(event):
        event.result = {**event.result, "content": [{"text": "HIDDEN"}]}

    agent = HARNESS.agent(shop.actions, model.endpoint)
    assert StrandsDriver(agent).action_named("refund") is shop.refund
    agent.add_hook(hide, AfterToolCallEvent)
    check_result_is_hidden(agent, model, shop, store)
