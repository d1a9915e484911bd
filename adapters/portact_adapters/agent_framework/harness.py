"""Agent Framework's agent, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from agent_framework import Agent, FunctionTool, tool
from agent_framework.openai import OpenAIChatCompletionClient

from portact.testing import Endpoint, Harness
from portact_adapters import gaps_of


class AgentFrameworkHarness(Harness):
    """Builds and asks an `Agent` on Chat Completions."""

    framework = "agent_framework"
    name = "Agent Framework Agent"
    gaps = gaps_of(name)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        client = OpenAIChatCompletionClient(
            endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key
        )
        return Agent(client, tools=tools, **options)

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return FunctionTool(name=name, description=description, func=function, input_model=schema)

    def ask(self, agent: Any, query: str) -> Any:
        return self.aask_and_wait(agent, query)  # The framework has no sync entry.

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.run(query)).text

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}

    def artifacts(self, native: Any) -> list[Any]:
        items = (
            item for message in native.messages for each in message.contents for item in each.items or ()
        )
        return [item.additional_properties["artifact"] for item in items if item.additional_properties]
