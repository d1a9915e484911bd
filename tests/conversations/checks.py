"""What every agent owes a conversation. Subclass it with a `harness` fixture. It imports no framework."""

import asyncio
import json
from contextlib import suppress

import pytest

from portact import ActionContext, ActionOutput, DefinitionError, Media, SafeReactAgent, action, events
from portact.policies import Decision
from portact.testing import Reply, call, calls, say
from tests.conversations.shop import PHOTO, DyingStore, JsonStore, Killed, Shop, in_turns, is_valid, own_agent

ASKED = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"order": 41}'}}
HISTORY = [
    {"role": "user", "content": "Where is it?"},
    {"role": "assistant", "content": None, "tool_calls": [ASKED]},
    {"role": "tool", "tool_call_id": "c1", "content": "TEXT FROM A TOOL"},
    {"role": "assistant", "content": "On its way."},
]


def shows_photo(request):
    return PHOTO.data_url.partition(",")[2] in json.dumps(request.messages)


class ConversationChecks:
    has_tool_role = True
    """False for an agent whose own prompts carry a tool's result as a marked observation."""

    @pytest.fixture
    def shop(self):
        return Shop()

    @pytest.fixture
    def guard(self, harness, model, shop):
        """Builds the agent and its guard afresh each time, on one store, as another process would."""
        store = JsonStore()

        def guard(actions=shop.actions, **options):
            return SafeReactAgent(harness.agent(actions, model.endpoint), **{"store": store, **options})

        return guard

    def test_history_keeps_its_calls_and_roles(self, guard, model):
        model.play([say("ok")])
        result = guard(store=None).run("And then?", history=HISTORY)
        [request] = model.requests
        assert is_valid(request.messages)
        assert "41" in json.dumps(request.messages)
        [role] = [each["role"] for each in request.messages if "TEXT FROM A TOOL" in json.dumps(each)]
        assert role == "tool" or not self.has_tool_role
        assert [each["content"] for each in result.messages] == [
            *(each["content"] for each in HISTORY),
            "And then?",
            "ok",
        ]

    def test_an_unknown_role_is_refused(self, guard):
        with pytest.raises(DefinitionError, match="role"):
            guard().run("Hi.", history=[{"role": "robot", "content": "Beep."}])

    def test_messages_go_out_and_come_back(self, guard, model):
        model.play([call("look_up", order=1), say("Open."), say("Still open.")])
        messages = json.loads(json.dumps(guard(store=None).run("Order 1?").messages))
        assert [each["role"] for each in messages] == ["user", "assistant", "tool", "assistant"]
        assert messages[2]["content"] == "order 1 is open"
        assert guard(store=None).run("And now?", history=messages).output == "Still open."
        assert "order 1 is open" in model.requests[-1].text

    def test_a_pause_is_resumed_elsewhere_once(self, guard, model, shop):
        model.play(in_turns(call("email", text="Hi"), call("refund", order=7)))
        paused = guard().run("Refund 7.", deps={"n": 1})
        [approval] = paused.approvals
        assert (approval.tool, approval.arguments["order"], is_valid(paused.messages)) == ("refund", 7, True)
        result = asyncio.run(guard().aresume(paused.token, True, deps={"n": 2}))
        assert (result.status, result.output) == ("answered", "sent as mail 1 | refunded order 7")
        assert guard().resume(paused.token, True).output == result.output
        assert (shop.effects, shop.deps) == ([("email", "Hi"), ("refund", 7)], [{"n": 2}])
        assert (shop.tickets, result.usage.requests) == ([approval.arguments["ticket"]], 3)

    def test_a_turn_with_an_effect_and_an_edited_approval(self, guard, model, shop):
        model.play([calls(call("email", text="Hi"), call("refund", order=7)), say("Done.")])
        paused = guard().run("Refund 7.")
        result = guard().resume(paused.token, {paused.approvals[0].id: Decision(True, {"order": 8})})
        assert (result.output, shop.effects) == ("Done.", [("email", "Hi"), ("refund", 8)])
        assert is_valid(model.requests[-1].messages)

    def test_a_refusal_reaches_the_model(self, guard, model, shop):
        model.play([call("refund", order=7), say("I may not.")])
        result = guard().resume(guard().run("Refund 7.").token, Decision(False, reason="Too late."))
        assert (result.output, shop.effects) == ("I may not.", [])
        assert "Too late." in model.requests[-1].text

    @pytest.mark.parametrize("writes", [2, 3])
    def test_a_request_is_taken_over(self, writes, guard, model, shop):
        store = DyingStore()
        model.play(in_turns(call("email", text="Hi")))
        store.writes_left = writes
        with suppress(Killed):
            guard(store=store).run("Mail.", request_id="r")
        store.writes_left = None
        result = guard(store=store).run("Mail.", request_id="r")
        assert (result.status, shop.effects) == ("answered", [("email", "Hi")])
        assert ("unknown" if writes == 2 else "sent as mail 1") in result.output

    def test_as_a_fallback_it_is_shown_what_was_done(self, harness, model, shop):
        model.play([call("email", text="Hi"), Reply(status=401), say("It is sent.")])
        fallback = harness.agent(shop.actions, model.endpoint)
        result = SafeReactAgent(own_agent(shop.actions, model), fallback=fallback).run(
            "Mail.", history=HISTORY
        )
        shown = model.requests[-1]
        assert (result.output, shown.query, shown.results) == ("It is sent.", "Mail.", ["sent as mail 1"])
        assert "On its way." in shown.text
        assert is_valid(shown.messages)

    def test_a_picture_in_the_query_reaches_the_model(self, guard, model):
        model.play([say("Red."), say("Still red.")])
        first = guard(store=None).run(["Which colour?", PHOTO])
        guard(store=None).run("Sure?", history=json.loads(json.dumps(first.messages)))
        assert [shows_photo(request) for request in model.requests] == [True, True]

    @pytest.mark.parametrize("is_private", [False, True])
    def test_a_picture_from_an_action(self, is_private, guard, model):
        @action(read_only=True)
        def snap() -> Media | ActionOutput:
            """Take a photo."""
            return ActionOutput("snap", PHOTO, artifact=True) if is_private else PHOTO

        model.play([call("snap"), say("Red.")])
        result = guard([snap], store=None).run("Which colour?")
        shown = model.requests[-1]
        assert (result.output, result.artifacts, shows_photo(shown)) == ("Red.", [PHOTO], not is_private)
        assert PHOTO.data_url.partition(",")[2] not in shown.text
        assert is_valid(shown.messages)

    def test_progress_is_paired_with_its_call(self, guard, model):
        @action
        def pack(context: ActionContext) -> str:
            """Pack the order."""
            context.progress("Packing", 1, 2)
            return "packed"

        model.play([call("pack"), say("Packed.")])
        seen = [event for event in guard([pack], store=None).stream("Pack.") if hasattr(event, "call")]
        assert list(map(type, seen)) == [events.ToolStarted, events.ToolProgress, events.ToolEnded]
        assert len({event.call.id for event in seen}) == 1
        assert (seen[1].message, seen[1].done, seen[1].total) == ("Packing", 1, 2)
