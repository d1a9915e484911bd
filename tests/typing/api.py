"""The public API as a user writes it, for mypy. Each `type: ignore` marks a mistake that must be caught."""

from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, assert_type

import pydantic_ai
import smolagents
from langchain.agents import create_agent
from langchain_core.tools import BaseTool

from portact import (
    LLM,
    ActionContext,
    ActionOutput,
    PlanAndExecuteAgent,
    ReActAgent,
    Route,
    RouterAgent,
    RunResult,
    SafeReactAgent,
    Toolkit,
    action,
)
from portact.policies import Call, Proceed
from portact_actions import NoSuchName, SQLExecutor  # type: ignore[attr-defined]  # noqa: F401


@dataclass
class City:
    name: str


async def log(call: Call, proceed: Proceed) -> ActionOutput:
    assert_type(call.action.name, str)
    return await proceed()


@action
def add(a: int, b: int = 1) -> int:
    return a + b


@action(read_only=True, policies=[log], scope=lambda deps: deps.name)
async def greet(context: ActionContext[City]) -> str:
    assert_type(context.deps, City)
    return context.deps.name


assert_type(add(1, b=2), int)
pending: Coroutine[Any, Any, str] = greet(ActionContext())
assert_type(add.with_options(timeout=1)(1), int)
assert_type(add.invoke({"a": 1}, deps=City("Oslo")), ActionOutput)
add("x")  # type: ignore[arg-type]
add(1, nope=1)  # type: ignore[call-arg]
add.with_options(timeout="soon")  # type: ignore[arg-type]
add.with_options(time_out=1)  # type: ignore[call-arg]

kit = Toolkit([add, greet])
assert_type(add.as_langchain_tool(), BaseTool)
assert_type(add.as_smolagent_tool(), smolagents.Tool)
assert_type(add.as_pydantic_ai_tool(), pydantic_ai.Tool[Any])
assert_type(kit.as_langchain_tools(), list[BaseTool])
pydantic_ai.Agent(tools=[add.as_langchain_tool()])  # type: ignore[list-item]

llm = LLM("scripted")
assert_type(llm.structured("Name a city.", City), City)
assert_type(ReActAgent(llm, kit, output_type=City).run("Name a city.").output, City)
assert_type(ReActAgent(llm, kit, output_type=list[City]).run("Name some.").output, list[City])
assert_type(PlanAndExecuteAgent(llm, kit, output_type=City).run("Name a city."), RunResult[City])
assert_type(ReActAgent(llm, kit).run("Name a city.", output_type=City).output, City)
assert_type(ReActAgent(llm, kit).run("Say hello.").output, Any)
print(ReActAgent(llm, kit, output_type=City).run("Name a city.").output.size)  # type: ignore[attr-defined]
ReActAgent(llm, kit).run("Go.", histroy=[])  # type: ignore[call-overload]
ReActAgent(llm, kit, max_step=3)  # type: ignore[call-arg]


async def ask() -> None:
    assert_type((await ReActAgent(llm, kit, output_type=City).arun("Name a city.")).output, City)


router = RouterAgent([Route(add, match=r"(?P<a>\d+)"), Route(lambda query: "Hello")], default="Sorry.")
SafeReactAgent(
    create_agent("openai:gpt-4o", kit.as_langchain_tools()), fallback=[router, lambda query: "Sorry."]
)
SafeReactAgent(
    pydantic_ai.Agent(tools=kit.as_pydantic_ai_tools()), fallback=router, blocked_by=PermissionError
)
SafeReactAgent(smolagents.CodeAgent(kit.as_smolagent_tools(), smolagents.Model())).run("Go.", max_steps=3)
SafeReactAgent(42)  # type: ignore[arg-type]
SafeReactAgent(router, fallback=3.5)  # type: ignore[arg-type]
SafeReactAgent(router).run(42)  # type: ignore[arg-type]
Route(42)  # type: ignore[arg-type]


class Till:
    @action(read_only=True, available=lambda deps: deps.name == "Oslo")
    def balance(self, account: int) -> float:
        return 0.0


assert_type(Till().balance(7), float)
Till().balance("seven")  # type: ignore[arg-type]
assert_type((Toolkit.from_object(Till()) + Toolkit([add])).searchable(pinned=[Till().balance]), Toolkit)
