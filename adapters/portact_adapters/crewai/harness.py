"""CrewAI's agent, for tests and the demo."""

from collections.abc import Callable
from typing import Any

from crewai import LLM, Agent
from crewai.tools import tool
from crewai.tools.base_tool import Tool

from portact.adapter.schemas import schema_model
from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters import gaps_of
from portact_adapters.crewai.llm import exact_tools


def chat_model(endpoint: Endpoint) -> Any:
    """CrewAI's model for an endpoint. It picks a class, on the provider's SDK, by the name's prefix."""
    address = {"base_url": endpoint.base_url, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            return LLM(model=f"openai/{endpoint.model}", api="responses", **address)
        case "gemini":
            client_params = {"http_options": {"base_url": endpoint.base_url}}
            return LLM(
                model=f"gemini/{endpoint.model}", api_key=endpoint.api_key, client_params=client_params
            )
        case "bedrock":
            endpoint.redirect_bedrock_clients()
            return LLM(model=f"bedrock/{endpoint.model}", **endpoint.aws_options)
    return LLM(model=f"{endpoint.protocol}/{endpoint.model}", **address)


class StockCrewAIHarness(Harness):
    """Builds and asks a CrewAI `Agent`, with CrewAI's model as it comes."""

    framework = "crewai"
    protocols = PROTOCOLS
    name = "CrewAI Agent, stock LLM"
    gaps = gaps_of(name)

    def model(self, endpoint: Endpoint) -> Any:
        return chat_model(endpoint)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        persona = {"role": "Assistant", "goal": "Answer the question.", "backstory": "You use your tools."}
        return Agent(llm=self.model(endpoint), tools=tools, **{**persona, **options})

    def own_tool(self, function: Callable[..., Any]) -> Any:
        return tool(function)

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        return Tool(name=name, description=description, args_schema=schema_model(schema), func=function)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.kickoff(query).raw

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.akickoff(query)).raw


class CrewAIHarness(StockCrewAIHarness):
    """The same agent, with its model wrapped in `exact_tools`."""

    name = "CrewAI Agent"
    gaps = gaps_of(name)

    def model(self, endpoint: Endpoint) -> Any:
        return exact_tools(super().model(endpoint))
