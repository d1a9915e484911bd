"""A framework's own kinds of result work in that framework, and are plain results elsewhere."""

from typing import Annotated

import pytest
from langchain.agents import AgentState
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic_ai import ModelRetry, Tool, ToolReturn

from portact import ActionContext, BaseAction, SafeReactAgent, action
from portact.testing import call, harnesses, record, replay, say

LANGCHAIN, PYDANTIC_AI = harnesses("langchain")[0], harnesses("pydantic_ai")[0]


class State(AgentState):
    colour: str


def saved(call_id):
    return ToolMessage("saved", tool_call_id=call_id)


COMMANDS = {
    "message": lambda id: Command(update={"colour": "teal", "messages": [saved(id)]}),
    "dict": lambda id: Command(
        update={"colour": "teal", "messages": [{"role": "tool", "content": "saved", "tool_call_id": id}]}
    ),
    "list": lambda id: [Command(update={"colour": "teal"}), saved(id)],
    "no message": lambda id: Command(update={"colour": "teal"}),
}


def run_graph(made, model):
    model.play([call("pick"), say("done")])
    graph = LANGCHAIN.agent([made], model.endpoint, state_schema=State)
    return SafeReactAgent(graph).run("Go.").native


@pytest.mark.parametrize("shape", COMMANDS)
def test_command_updates_the_graph_on_every_call(shape, model):
    @action(read_only=True, cache_ttl=60)
    def pick(context: ActionContext):
        return COMMANDS[shape](context.call_id)

    for _ in range(2):
        assert run_graph(pick, model)["colour"] == "teal"
        assert model.requests[-1].results == ["Done." if shape == "no message" else "saved"]


def test_imported_command_updates_the_graph_within_the_limit_on_text(model):
    @tool
    def pick(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pick."""
        return Command(update={"colour": "teal", "messages": [ToolMessage("x" * 9000, tool_call_id=call_id)]})

    assert run_graph(BaseAction.from_tool(pick, timeout=30, max_output_chars=500), model)["colour"] == "teal"
    assert len(model.requests[-1].results[0]) == 500


def test_command_is_recorded_and_replayed(model, tmp_path):
    @action
    def pick(context: ActionContext):
        return COMMANDS["message"](context.call_id)

    for session in record, replay:
        with session(tmp_path / "run.jsonl"):
            state = run_graph(pick, model)
        assert (state["colour"], state["messages"][2].text) == ("teal", "saved")


def test_command_hands_off_to_a_node_of_the_parent_graph(model):
    made = action(lambda: Command(goto="painter", graph=Command.PARENT), name="pick")
    builder = StateGraph(State).add_edge(START, "agent")
    builder.add_node("agent", LANGCHAIN.agent([made], model.endpoint), destinations=("painter",))
    builder.add_node("painter", lambda state: {"colour": "teal"})
    model.play([call("pick")])
    assert builder.compile().invoke({"messages": [("user", "Go.")]})["colour"] == "teal"


def test_tool_with_an_error_handler_delivers_lazy_content():
    @tool(response_format="content_and_artifact")
    def rows():
        """List."""
        return iter([1, 2]), "chart"

    @tool
    async def more():
        """List."""
        return iter([3])

    more.handle_tool_error = True
    output = BaseAction.from_tool(rows).invoke()
    assert (output.note, output.output_value) == ("[1,2]", "chart")
    assert BaseAction.from_tool(more).invoke().text == "[3]"


def test_tool_return_reveals_tools_and_is_its_value_elsewhere(model):
    made = action(lambda: ToolReturn({"n": 1}, tools=["hidden"]), name="pick")
    assert made.invoke().text == '{"n":1}'
    hidden = Tool(lambda: 1, name="hidden", defer_loading=True)
    model.play([call("pick"), say("done")])
    PYDANTIC_AI.ask(PYDANTIC_AI.build([made.as_pydantic_ai_tool(), hidden], model.endpoint), "Go.")
    assert ["hidden" in request.tools for request in model.requests] == [False, True]


@pytest.mark.parametrize(
    ("harness", "kind"), [(LANGCHAIN, ToolException), (PYDANTIC_AI, ModelRetry)], ids=str
)
def test_imported_tools_expected_error_is_known_inside_a_group(harness, kind):
    def pick() -> str:
        """Pick."""
        raise ExceptionGroup("tasks", [kind("no teal")])

    assert BaseAction.from_tool(harness.own_tool(pick), mask_errors=True).invoke().text == "Error: no teal"


def test_control_flow_comes_out_of_a_group():
    @action
    def pick():
        raise ExceptionGroup("tasks", [ModelRetry("again")])

    with pytest.raises(ModelRetry):
        pick.invoke()


@pytest.mark.slow
def test_other_frameworks_results_are_read():
    from agent_framework import Content
    from agents import ToolOutputText
    from agno.tools.function import ToolResult
    from llama_index.core.tools import ToolOutput

    values = [
        ToolOutputText(text="saved"),
        [Content.from_text("saved")],
        ToolResult(content="saved"),
        ToolOutput(content="saved", tool_name="pick", raw_input={}, raw_output=None),
        saved("c1"),
    ]
    pick = action(lambda: values.pop(), name="pick")
    assert [pick.invoke().text for _ in range(5)] == ["saved"] * 5
