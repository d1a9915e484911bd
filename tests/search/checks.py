"""What must hold for `searchable()` and `available` in every framework. A subclass supplies `harness`."""

import json
from dataclasses import replace

import pytest

from portact import ActionError, SafeReactAgent, Toolkit, action, events
from portact.policies import Decision
from portact.testing import ScriptedModel, call, calls, record, replay, say, turns
from tests.conversations.shop import JsonStore, Shop, in_turns

HIDING = ("LangChain create_agent", "pydantic_ai", "openai_agents", "google_adk", "portact")
"""The agents that can hide a tool from one caller, by their name or their framework's."""


def through(name, **arguments):
    return call("call_tool", name=name, arguments=json.dumps(arguments))


def listed(result):
    return [(each.name, each.status) for each in result.tool_calls]


@action(available=lambda deps: deps == "admin")
def wipe() -> str:
    """Wipe every order."""
    return "wiped"


@action
def jam() -> str:
    """Always fail."""
    raise ActionError("It is stuck.")


class SearchFixtures:
    @pytest.fixture(scope="class")
    @classmethod
    def model(cls):
        with ScriptedModel([say("done")]) as served:
            yield served

    @pytest.fixture
    def shop(self):
        return Shop()

    @pytest.fixture
    def agent(self, harness, model, shop):
        """Makes the framework's agent, by default with the two fixed tools for the shop."""

        def agent(tools=None, **options):
            small = Toolkit([*shop.actions, wipe, jam]).searchable()
            return harness.agent(small if tools is None else tools, model.endpoint, **options)

        return agent


class QuickSearchChecks(SearchFixtures):
    def test_the_run_sees_the_inner_action(self, agent, model):
        written = [call("search_tools", query="send mail"), through("email", text="Hi"), through("jam")]
        model.play([*written, say("Done.")])
        seen = []
        result = SafeReactAgent(agent(), required_tools=["email"]).run("Go.", on_event=seen.append)
        assert result.status == "answered"
        assert listed(result) == [("search_tools", "ok"), ("email", "ok"), ("jam", "failed")]
        assert result.tool_calls[1].arguments == result.tool_calls[1].validated_arguments == {"text": "Hi"}
        started = [each.call.name for each in seen if isinstance(each, events.ToolStarted)]
        assert started == ["search_tools", "email", "jam"]
        assert "Send a mail." not in json.dumps(model.requests[0].body)
        assert "Send a mail." in model.requests[1].results[0]
        assert all(each.tools == model.requests[0].tools for each in model.requests)
        # The conversation is sent to a model again, so it holds the calls as that model made them.
        asked = [each["function"] for turn in result.messages for each in turn.get("tool_calls", ())]
        assert (asked[1]["name"], json.loads(asked[1]["arguments"])) == written[1].calls[0]


class SearchChecks(SearchFixtures):
    def test_without_a_guard_arguments_may_be_text_or_an_object(self, harness, agent, model, shop):
        as_object = call("call_tool", name="email", arguments={"text": "b"})
        model.play([through("email", text="a"), as_object, call("call_tool", name="jam"), say("Done.")])
        tools = Toolkit([shop.email, jam]).searchable()
        ask = getattr(harness, "ask", lambda own, query: own.run(query).output)
        assert ask(agent(tools), "Go.") == "Done."
        assert shop.effects == [("email", "a"), ("email", "b")]
        assert "It is stuck." in model.requests[-1].text

    def test_limits_count_each_inner_action(self, agent, model, shop):
        model.play([through("look_up", order=1), through("email", text="a"), through("email", text="b")])
        result = SafeReactAgent(agent(), max_calls_per_tool=1).run("Go.")
        assert (result.stop_reason, shop.effects) == ("max_tool_calls", [("email", "a")])
        assert "'email'" in str(result.error)

    def test_a_loop_is_one_call_however_it_is_made(self, agent, model, shop):
        spelt_otherwise = call("call_tool", name="look_up", arguments='{ "order": "1" }')
        model.play([through("look_up", order=1), call("look_up", order=1), spelt_otherwise, say("Done.")])
        result = SafeReactAgent(agent(Toolkit(shop.actions).searchable(["look_up"])), max_repeats=2).run(
            "Go."
        )
        assert result.stop_reason == "loop" and "'look_up'" in str(result.error)

    def test_calls_in_one_turn_are_told_apart(self, agent, model):
        together = calls(through("look_up", order=1), through("jam"), through("look_up", order=2))
        model.play([replace(together, caught=True), say("Done.")])
        result = SafeReactAgent(agent()).run("Go.")
        assert len(result.tool_calls) == 3
        assert {each.arguments.get("order"): (each.status, each.value) for each in result.tool_calls} == {
            1: ("ok", "order 1 is open"),
            2: ("ok", "order 2 is open"),
            None: ("failed", None),
        }

    def test_a_fallback_that_calls_directly_repeats_no_effect(self, agent, model, shop):
        model.play([through("email", text="Hi"), say("Done.")])
        guard = SafeReactAgent(agent(), 1, fallback=lambda query: shop.email.invoke({"text": "Hi"}).text)
        result = guard.run("Go.")
        assert (result.status, result.output, shop.effects) == (
            "fallback",
            "sent as mail 1",
            [("email", "Hi")],
        )

    def test_a_saved_pause_shows_the_inner_call_and_takes_edits(self, agent, model, shop):
        model.play(in_turns(through("email", text="Hi"), through("refund", order=7)))
        store = JsonStore()
        paused = SafeReactAgent(agent(), store=store).run("Go.")
        (approval,) = paused.approvals
        assert (approval.tool, approval.arguments["order"]) == ("refund", 7)
        result = SafeReactAgent(agent(), store=store).resume(paused.token, Decision(True, {"order": 8}))
        assert (result.status, shop.effects) == ("answered", [("email", "Hi"), ("refund", 8)])
        assert shop.tickets == [approval.arguments["ticket"]]
        sent = [each for turn in model.requests[-1].messages for each in turn.get("tool_calls") or ()]
        assert {each["function"]["name"] for each in sent} <= {"call_tool"}

    def test_the_frameworks_own_pause_asks_only_about_the_inner_call(self, harness, agent, model, shop):
        model.play(
            [through("email", text="Hi"), through("refund", order=1), through("refund", order=2), say("Ok")]
        )
        options = getattr(harness, "pause_options", lambda: None)()
        if options is None:
            SafeReactAgent(agent()).run("Go.")
            assert shop.effects == [("email", "Hi")] and "nobody can be asked" in model.requests[-1].text
            return
        guard = SafeReactAgent(agent(**options[0]), 10)
        result = guard.run("Go.", **options[1])
        for order, answer in (1, False), (2, True):
            assert (result.status, shop.effects) == ("paused", [("email", "Hi")])
            [approval] = result.approvals
            assert (approval.tool, approval.arguments) == ("refund", {"order": order})
            result = guard.resume(result, answer)
        assert (result.status, shop.effects) == ("answered", [("email", "Hi"), ("refund", 2)])

    def test_a_replay_runs_no_inner_action(self, agent, model, shop, tmp_path):
        model.play(turns(call("search_tools", query="mail"), through("email", text="Hi"), say("Done.")))
        with record(tmp_path / "run.jsonl"):
            recorded = SafeReactAgent(agent()).run("Go.")
        with replay(tmp_path / "run.jsonl"):
            replayed = SafeReactAgent(agent()).run("Go.")
        assert listed(replayed) == listed(recorded) == [("search_tools", "ok"), ("email", "ok")]
        assert shop.effects == [("email", "Hi")]

    @pytest.mark.parametrize("deps", ["admin", "guest"])
    def test_search_and_call_tool_heed_available(self, agent, model, deps):
        model.play([call("search_tools", query="wipe orders"), through("wipe"), say("Done.")])
        result = SafeReactAgent(agent()).run("Go.", deps=deps)
        assert ("Wipe every order." in model.requests[1].results[0]) == (deps == "admin")
        assert listed(result)[1] == ("wipe", "ok" if deps == "admin" else "failed")

    @pytest.mark.parametrize("deps", ["admin", "guest"])
    def test_a_listed_action_heeds_available(self, harness, agent, model, deps):
        model.play([call("wipe"), say("Done.")])
        result = SafeReactAgent(agent([wipe, jam])).run("Go.", deps=deps)
        assert result.status == "answered"
        assert ("wiped" in model.requests[-1].text) == (deps == "admin")
        is_hidden = deps == "guest" and (harness.name in HIDING or harness.framework in HIDING)
        assert ("Wipe every order." not in json.dumps(model.requests[0].body)) == is_hidden
