"""The private details of LangGraph that the adapter uses. A failure here says what to look at."""

from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send, interrupt

from portact import BaseAction, UnsupportedVersion, action
from portact.adapter.schemas import without
from portact.models.clients import prepare_client, reachable
from portact.testing import Endpoint
from portact_adapters.langchain import _compat
from portact_adapters.langchain.harness import chat_model

THREAD = {"configurable": {"thread_id": "t"}}
HELLO = {"messages": [AIMessage("Hello")]}


def graph_of(node, saver=None):
    graph = StateGraph(MessagesState).add_node("node", node)
    return graph.add_conditional_edges(START, lambda state: [Send("node", state)]).compile(saver)


@pytest.mark.parametrize("saver", [None, InMemorySaver()], ids=["none", "saver"])
def test_a_node_finds_the_checkpointer_its_task_and_the_state_in_its_config(saver):
    def look(state):
        settings = ensure_config()["configurable"]
        seen.append((_compat.checkpointer(settings), _compat.task(settings).input == state))
        seen.append(_compat.state_reader(settings)()["messages"][0].text)

    seen = []
    graph_of(look, saver).invoke(HELLO, THREAD)
    assert seen == [(saver, True), "Hello"]


def test_a_resumed_task_finds_its_answers_and_the_ids_that_they_were_given_for():
    def ask(state):
        interrupt("Sure?")
        settings = ensure_config()["configurable"]
        seen.extend([_compat.answers(_compat.task(settings).writes), list(_compat.answered_ids(settings))])

    seen, graph = [], graph_of(ask, InMemorySaver())
    (asked,) = graph.invoke(HELLO, THREAD)["__interrupt__"]
    graph.invoke(Command(resume={asked.id: "yes"}), THREAD)
    assert seen == [["yes"], [asked.id]]


def test_answers_under_another_name_are_noticed():
    with pytest.raises(UnsupportedVersion, match="pausing for approval"):
        _compat.answers([("renamed", [True])], required=True)


@pytest.mark.parametrize(
    ("name", "broken"),
    [("__pregel_checkpointer", "careful"), ("__pregel_call", "careful"), ("__pregel_read_state", "peek")],
)
def test_a_missing_setting_fails_only_its_own_feature(name, broken, caplog, monkeypatch):
    @action
    def plain() -> str:
        return "ran"

    @tool
    def peek(state: Annotated[dict, InjectedState]) -> str:
        """Peek."""
        return "ran"

    def node(state):
        for each in actions:
            if each.name != "careful" or broken == "careful":
                texts[each.name] = each.as_langchain_tool().invoke({})

    actions = [plain, plain.with_options(name="careful", requires_approval=True), BaseAction.from_tool(peek)]
    texts = {}
    read = _compat._setting
    monkeypatch.setattr(_compat, "_setting", lambda settings, *rest: read(without(settings, name), *rest))
    graph_of(node, InMemorySaver()).invoke(HELLO, THREAD)
    assert name in texts.pop(broken) + caplog.text and set(texts.values()) == {"ran"}


def test_the_openai_clients_in_a_graph_are_found():
    parts = list(reachable(create_agent(chat_model(Endpoint("http://127.0.0.1:9/v1")))))
    assert sum(map(prepare_client, parts)) == 2  # The sync client and the async one.
