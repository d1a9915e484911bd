"""smolagents' two agents, for tests and the demo."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from smolagents import CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent, tool

from portact.testing.harness import Endpoint, Harness


class ToolCallingHarness(Harness):
    framework = "smolagents"
    name = "smolagents ToolCallingAgent"
    agent_class: Any = ToolCallingAgent

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        model = OpenAIModel(endpoint.model, api_base=endpoint.base_url, api_key=endpoint.api_key)
        return self.agent_class(tools, model, **{"verbosity_level": LogLevel.OFF, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.run(query)


class CodeHarness(ToolCallingHarness):
    name = "smolagents CodeAgent"
    agent_class = CodeAgent
