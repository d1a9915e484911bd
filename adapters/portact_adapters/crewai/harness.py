"""CrewAI's agent, for tests and the demo."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from crewai import LLM, Agent
from crewai.tools import tool
from crewai.tools.base_tool import Tool

from portact.core.schema.carrier import carrier
from portact.testing.harness import Endpoint, Harness
from portact_adapters.crewai.llm import exact_tools


class StockCrewAIHarness(Harness):
    framework = "crewai"
    name = "CrewAI Agent, stock LLM"
    gaps: Mapping[str, str] = {
        "sent_schema_judges_as_the_action_does": "CrewAI forces strict mode on it. Use exact_tools(llm)",
        **dict.fromkeys(
            (
                "malformed_json_is_mended",
                "cut_off_json_is_refused",
                "empty_payload_means_no_arguments",
                "blank_payload_means_no_arguments",
            ),
            "CrewAI refuses text that is not JSON before any tool is reached. Use exact_tools(llm)",
        ),
        "payload_that_is_no_object_is_refused": "CrewAI ends the run on it. Use exact_tools(llm)",
    }

    def model(self, endpoint: Endpoint) -> Any:
        return LLM(model=f"openai/{endpoint.model}", base_url=endpoint.base_url, api_key=endpoint.api_key)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        persona = {"role": "Assistant", "goal": "Answer the question.", "backstory": "You use your tools."}
        return Agent(llm=self.model(endpoint), tools=tools, **{**persona, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return Tool(name=name, description=description, args_schema=carrier(schema), func=function)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.kickoff(query).raw

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.akickoff(query)).raw


class CrewAIHarness(StockCrewAIHarness):
    name = "CrewAI Agent"
    gaps: Mapping[str, str] = {}

    def model(self, endpoint: Endpoint) -> Any:
        return exact_tools(super().model(endpoint))
