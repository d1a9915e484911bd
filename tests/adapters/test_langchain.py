import asyncio
import pickle

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from portact import BaseAction, action
from portact.concurrency.job import block_on
from portact.testing import call, calls, harnesses, say
from portact_adapters.langchain.harness import chat_model
from portact_adapters.langchain.middleware import RepairToolCalls, recover_calls

LANGCHAIN, LANGGRAPH = harnesses("langchain")
QUERY = {"messages": [("user", "Go.")]}


@action
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def repeat(request):
    return say(request.results[-1])


def tool_call(**arguments):
    return {"type": "tool_call", "id": f"c{len(arguments)}", "name": "add", "args": arguments}


def test_direct_invoke_gives_text_or_a_message():
    native = add.as_langchain_tool()
    assert isinstance(native, BaseTool) and list(native.args) == ["a", "b"]
    assert (
        native.invoke({"a": 2}) == native.invoke('{"a": 2}') == asyncio.run(native.ainvoke({"a": 2})) == "3"
    )
    good, bad = native.batch([tool_call(a=2), tool_call()])
    assert (good.content, good.status, good.tool_call_id, good.name) == ("3", "success", "c1", "add")
    assert (bad.content, bad.status) == (add.invoke({}).text, "error")


def test_tool_survives_pickling():
    assert pickle.loads(pickle.dumps(add.as_langchain_tool())).invoke({"a": 2}) == "3"


def test_callbacks_see_the_call():
    seen = []

    class Spy(BaseCallbackHandler):
        def on_tool_start(self, serialized, input_str, *, inputs, **_):
            seen.append(inputs)

        def on_tool_end(self, output, **_):
            seen.append(output)

    add.as_langchain_tool().invoke({"a": 2}, {"callbacks": [Spy()]})
    assert seen == [{"a": 2}, "3"]


def test_tool_node():
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([add.as_langchain_tool()]))
    graph = graph.add_edge(START, "tools").compile()
    state = {"messages": [AIMessage("", tool_calls=[tool_call(a=2, b="3"), tool_call(a="x")])]}
    for result in graph.invoke(state), asyncio.run(graph.ainvoke(state)):
        replies = [(message.status, message.content) for message in result["messages"][1:]]
        assert replies == [("success", "5"), ("error", add.invoke({"a": "x"}).text)]


def test_bind_tools(model):
    native = add.as_langchain_tool()
    model.play([call("add", a=2)])
    reply = chat_model(model.endpoint).bind_tools([native]).invoke("Go.")
    assert model.requests[0].body["tools"] == [add.as_openai_tool()]
    assert native.invoke(reply.tool_calls[0]).content == "3"


def test_keywords_set_the_tools_fields(model):
    model.play([call("add", a=2)])
    agent = LANGCHAIN.build([add.as_langchain_tool(return_direct=True)], model.endpoint)
    assert (LANGCHAIN.ask(agent, "Go."), len(model.requests)) == ("3", 1)


def test_interrupt_pauses_and_resumes(model):
    @action
    def confirm() -> str:
        return interrupt("Sure?")

    model.play([call("confirm"), repeat])
    agent = LANGCHAIN.agent([confirm], model.endpoint, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    assert agent.invoke(QUERY, config)["__interrupt__"][0].value == "Sure?"
    assert agent.invoke(Command(resume="yes"), config)["messages"][-1].text == "yes"


def test_overridden_export(model):
    class Shout(BaseAction):
        def execute(self, text: str):
            return text.upper()

        def _create_langchain_tool(self):
            @tool
            def shout_twice(text: str) -> str:
                """Shout."""
                return self.execute(text) * 2

            return shout_twice

    model.play([call("shout_twice", text="a"), repeat])
    assert LANGCHAIN.ask(LANGCHAIN.agent([Shout()], model.endpoint), "Go.") == "AA"


def test_middleware_leaves_faulty_calls_of_other_tools_alone(model):
    @tool
    def wipe(path: str = "everything") -> str:
        """Wipe."""
        raise AssertionError("ran on its defaults")

    model.play([call("wipe", '{"path": "a')])
    agent = LANGCHAIN.build([wipe], model.endpoint, middleware=[RepairToolCalls()])
    assert agent.invoke(QUERY)["messages"][-1].invalid_tool_calls[0]["name"] == "wipe"


def test_middleware_asks_again_only_so_often(model):
    model.play([call("add", "[1]")])
    with pytest.raises(ValidationError):
        LANGCHAIN.ask(LANGCHAIN.agent([add], model.endpoint), "Go.")
    assert len(model.requests) == 4


@pytest.mark.parametrize("text", ['{"a": 4', '{"a": 4, "b": 1', "{'a': 4}", '{"a": 4}'])
def test_streamed_arguments_are_judged_as_they_were_sent(model, text):
    model.play([call("add", text), repeat])
    events = list(LANGCHAIN.agent([add], model.endpoint).stream(QUERY, stream_mode=["messages", "values"]))
    assert model.requests[0].body["stream"]
    assert events[-1][1]["messages"][-1].text == add.invoke(text).text


def test_hook_mends_calls_in_a_graph_with_no_middleware(model):
    tools = [add.as_langchain_tool()]

    def mend(state):
        recover_calls(state["messages"][-1], tools)
        return {"messages": state["messages"][-1:]}

    model.play([call("add", "{'a': 2}"), repeat])
    assert LANGGRAPH.ask(LANGGRAPH.build(tools, model.endpoint, post_model_hook=mend), "Go.") == "3"


# What the adapter leans on, and LangChain does not document.


def test_arguments_reach_run_as_one_value():
    sent = {"config": 1, "run_manager": 2, "self": 3}
    native = BaseAction.from_schema("echo", "", {}, dict).as_langchain_tool()
    assert native.invoke(sent) == asyncio.run(native.ainvoke(sent)) == '{"config":1,"run_manager":2,"self":3}'


def test_data_that_looks_like_a_keyword_is_kept_from_its_schema_clean_up():
    link = {"properties": {"$ref": {"type": "string"}}, "default": {"$ref": "a"}}
    schema = {"properties": {"link": link, "page": {"const": {"title": "a"}}}}
    native = BaseAction.from_schema("echo", "", schema, dict).as_langchain_tool()
    assert convert_to_openai_tool(native)["function"]["parameters"]["properties"] == {
        "link": {"properties": {}, "patternProperties": {r"^\$ref$": {"type": "string"}}},
        "page": {"enum": [{"title": "a"}]},
    }


def test_each_call_of_an_async_stream_keeps_its_own_text(model):
    async def main():
        stream = LANGCHAIN.agent([add], model.endpoint).astream(QUERY, stream_mode="messages")
        return {message.content async for message, _ in stream if message.type == "tool"}

    model.play([calls(call("add", a=2), call("add", '{"a": 4')), say("done")])
    assert block_on(main()) == {"3", add.invoke('{"a": 4').text}
