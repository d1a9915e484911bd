"""One turn may wait both for a framework's own approval and for an action's."""

import pytest
from agents import function_tool
from langchain_core.tools import tool
from langgraph.types import interrupt
from pydantic_ai import Tool

from portact import SafeReactAgent
from portact.testing import call, calls, harnesses, say

pytestmark = pytest.mark.slow


def native_tool(framework, shipped):
    def ship(order: int) -> str:
        """Ship an order."""
        if framework == "langchain":
            interrupt("Ship?")
        shipped.append(order)
        return "shipped"

    if framework == "pydantic_ai":
        return Tool(ship, requires_approval=True)
    return tool(ship) if framework == "langchain" else function_tool(ship, needs_approval=True)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai", "openai_agents"])
def test_each_call_runs_once(framework, step, model, shop, store):
    def script(request):
        wanted = {"shipped": call("ship", order=1), "refunded order 2": call("refund", order=2)}
        missing = [asked for result, asked in wanted.items() if result not in request.results]
        return calls(*missing[::step]) if missing else say("Done.")

    model.play(script)
    shipped = []
    tools = [native_tool(framework, shipped), shop.refund.as_tool(framework)]
    guard = SafeReactAgent(harnesses(framework)[0].build(tools, model.endpoint), store=store)
    result, asked = guard.run("Go."), 0
    while result.status == "paused" and asked < 5:
        asked += len(result.approvals)
        result = guard.resume(result.token, True)
    assert (result.output, shipped, shop.effects, asked) == ("Done.", [1], [("refund", 2)], 2)
    assert all(each.status != "unknown" for each in result.tool_calls)
