"""Conversations with Agno's agents and teams."""

import pytest
from agno.db.in_memory import InMemoryDb
from agno.media import Image
from agno.team import Team
from agno.tools import tool
from agno.tools.function import ToolResult

from portact import BaseAction, SafeReactAgent
from portact.testing import Reply, call, harnesses, say
from tests.conversations.checks import shows_photo
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO
from tests.conversations.threads import FrameworkChecks

(HARNESS,) = harnesses("agno")
IMAGE = Image(content=PHOTO.data, format="png")


class TestAgent(FrameworkChecks):
    picture = IMAGE

    @pytest.fixture
    def harness(self):
        return HARNESS

    @pytest.fixture
    def thread(self, shop, model):
        agent = HARNESS.agent(shop.actions, model.endpoint, db=InMemoryDb(), add_history_to_context=True)
        return agent, {"session_id": "s1"}


@pytest.mark.slow
def test_a_member_of_a_team_pauses(shop, model, store):
    clerk = HARNESS.agent(shop.actions, model.endpoint, id="clerk", instructions="You refund.")
    team = Team(members=[clerk], model=clerk.model, telemetry=False)

    def script(request):
        if any("refunded" in each or "Done." in each for each in request.results):
            return say("Done.")
        if "refund" in str(request.tools) and "delegate" not in str(request.tools):
            return call("refund", order=7)
        return call("delegate_task_to_member", member_id="clerk", task="Refund 7.")

    model.play(script)
    guard = SafeReactAgent(team, store=store, max_steps=9)
    assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
    assert shop.effects == [("refund", 7)]


@pytest.mark.slow
@pytest.mark.parametrize("is_action", [True, False])
@pytest.mark.parametrize("is_denied", [True, False])
def test_no_fallback_makes_a_denied_call(is_action, is_denied, shop, model):
    def email(text: str) -> str:
        return "sent"

    def hook(function_call, arguments):
        return "Not allowed." if is_denied else function_call(**arguments)

    agent = HARNESS.build(
        [shop.email.as_tool("agno") if is_action else email], model.endpoint, tool_hooks=[hook]
    )
    model.play([call("email", text="Hi"), Reply(status=401)])
    result = SafeReactAgent(agent, fallback=lambda query: "spare").run("Mail.")
    assert (result.output == "spare") is not is_denied
    assert model.requests[-1].results[0].startswith("Not allowed." if is_denied else "sent")


@pytest.mark.slow
def test_an_imported_tools_picture_reaches_an_unguarded_model(model):
    @tool
    def snap():
        return ToolResult(content="Taken.", images=[IMAGE])

    model.play([call("snap"), say("Red.")])
    HARNESS.ask(HARNESS.agent([BaseAction.from_tool(snap)], model.endpoint), "Look.")
    assert shows_photo(model.requests[-1])


@pytest.mark.slow
def test_a_hook_sees_an_approved_calls_result(shop, model, store):
    async def hide(function_call, arguments):
        await function_call(**arguments)
        return "HIDDEN"

    check_result_is_hidden(HARNESS.agent(shop.actions, model.endpoint, tool_hooks=[hide]), model, shop, store)
