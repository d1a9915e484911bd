import asyncio
import threading
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, field_validator

from portact import BaseAction, SafeReactAgent
from portact.calls.origin import Origin
from portact.calls.path import invoke
from portact.testing import call, say
from tests.importing.signatures import TARGETS

LANGCHAIN = TARGETS[1]
QUERY = {"messages": [("user", "Go.")]}


def repeat(request):
    return say(request.results[-1])


@tool
def stock(item: str) -> dict:
    """Count an item."""
    return {item: 3, "thread": threading.get_ident()}


def test_value_is_not_turned_into_text_and_no_thread_is_started():
    output = BaseAction.from_tool(stock).invoke({"item": "nails"})
    assert output.output_value == {"nails": 3, "thread": threading.get_ident()}


def test_artifact_goes_to_the_user_and_content_to_the_model():
    @tool(response_format="content_and_artifact")
    def chart() -> tuple:
        """Draw."""
        return "Drew two points.", {"points": [101, 202]}

    output = BaseAction.from_tool(chart).invoke()
    assert output.artifact and output.output_value == {"points": [101, 202]}
    assert output.text.startswith("Drew two points.") and 'points"' not in output.text


@pytest.mark.parametrize(
    ("handler", "text"), [(False, "Sold out."), (True, "Sold out."), ("Try later.", "Try later.")]
)
def test_tool_exception_is_a_failure_that_the_model_reads(handler, text):
    def order() -> str:
        """Order."""
        raise ToolException("Sold out.")

    action = BaseAction.from_tool(
        StructuredTool.from_function(order, handle_tool_error=handler), mask_errors=True
    )
    assert action.invoke().text == asyncio.run(action.ainvoke()).text == f"Error: {text}"


def test_validators_run_once_and_aliases_work():
    class Arguments(BaseModel):
        user_id: int = Field(alias="user-id")

        @field_validator("user_id")
        @classmethod
        def next_one(cls, value):
            if value < 0:
                raise ValueError("must not be negative")
            return value + 1

    native = StructuredTool(name="f", description="F.", args_schema=Arguments, func=lambda user_id: user_id)
    action = BaseAction.from_tool(native)
    assert action.invoke({"user_id": 1}).output_value == 2
    assert "must not be negative" in action.invoke({"user_id": -1}).text


def test_validation_error_in_the_body_is_not_blamed_on_the_model():
    class Row(BaseModel):
        secret: int

    @tool
    def load() -> str:
        """Load."""
        return Row(secret="hunter2")

    assert BaseAction.from_tool(load, mask_errors=True).invoke().text.endswith("with an internal error.")


def test_injected_arguments_are_hidden_and_come_from_deps():
    @tool
    def balance(
        currency: str,
        user: Annotated[str, InjectedToolArg],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime[dict],
        config: RunnableConfig,
        region: Annotated[str, InjectedToolArg] = "eu",
    ) -> str:
        """Read a balance."""
        return f"{currency} {user} {call_id} {runtime.context['user']} {region}"

    action, origin = BaseAction.from_tool(balance), Origin({"user": "ada"}, "c1")
    assert list(action.parameters["properties"]) == ["currency"]
    assert invoke(action, {"currency": "EUR"}, origin).output_value == "EUR ada c1 ada eu"
    assert not invoke(action, {"currency": "EUR", "user": "eve"}, origin).ok
    assert "must supply 'user'" in action.invoke({"currency": "EUR"}).text


def test_open_schema_does_not_let_the_model_inject():
    def whoami(user: Annotated[str, InjectedToolArg] = "nobody", **rest) -> str:
        return user

    native = StructuredTool(name="whoami", description="Who.", args_schema={"properties": {}}, func=whoami)
    assert BaseAction.from_tool(native).invoke({"user": "eve"}).output_value == "nobody"


def test_inside_a_graph_the_state_and_the_store_are_the_graphs(model):
    store = InMemoryStore()

    @tool
    def peek(
        messages: Annotated[list, InjectedState("messages")],
        kept: Annotated[InMemoryStore, InjectedStore()],
        runtime: ToolRuntime,
    ) -> str:
        """Peek."""
        return f"{messages[0].text} {kept is store is runtime.store} {len(runtime.state['messages'])}"

    model.play([call("peek"), repeat])
    agent = LANGCHAIN.agent([BaseAction.from_tool(peek)], model.endpoint, store=store)
    assert LANGCHAIN.ask(agent, "Go.") == "Go. True 2"


def test_interrupt_still_pauses_a_graph(model):
    @tool
    def confirm() -> str:
        """Ask."""
        return interrupt("Sure?")

    model.play([call("confirm"), repeat])
    action = BaseAction.from_tool(confirm)
    agent = LANGCHAIN.agent([action], model.endpoint, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    assert agent.invoke(QUERY, config)["__interrupt__"][0].value == "Sure?"
    assert agent.invoke(Command(resume="Yes."), config)["messages"][-1].text == "Yes."
    assert not action.invoke().ok


def test_guard_counts_an_imported_call_once(model):
    model.play([call("stock", item="nails"), say("Three.")])
    agent = LANGCHAIN.agent([BaseAction.from_tool(stock)], model.endpoint)
    assert SafeReactAgent(agent, max_tool_calls=1).run("Go.").output == "Three."


def test_command_gives_its_message_and_a_warning(caplog):
    @tool
    def rename(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Rename."""
        return Command(update={"name": "x", "messages": [ToolMessage("Renamed.", tool_call_id=call_id)]})

    assert BaseAction.from_tool(rename).invoke().text == "Renamed."
    assert "rename returned a Command" in caplog.text


def test_single_string_tool():
    action = BaseAction.from_tool(Tool("Shout loudly", str.upper, "Shout."))
    assert action.invoke({"__arg1": "hi"}).output_value == "HI"


def test_async_subclass_serves_sync_callers_and_keeps_its_state():
    class Counter(BaseTool):
        name: str = "counter"
        description: str = "Count."
        total: int = 0

        def _run(self, by: int):
            raise NotImplementedError

        async def _arun(self, by: int):
            self.total += by
            return self.total

    native = Counter()
    action = BaseAction.from_tool(native)
    assert action.invoke({"by": 2}).output_value == 2
    assert asyncio.run(action.ainvoke({"by": 3})).output_value == native.total == 5
