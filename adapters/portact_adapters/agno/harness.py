"""Agno's real agent, for the shared test suites."""

from typing import Any

from agno.agent import Agent
from agno.models.openai import OpenAILike, OpenAIResponses
from agno.tools import tool

from portact.testing import PROTOCOLS, Endpoint, Harness
from portact_adapters.agno.tools import repairing


def chat_model(endpoint: Endpoint) -> Any:
    """Agno's model for an endpoint."""
    named: dict[str, Any] = {"id": endpoint.model, "api_key": endpoint.api_key}
    match endpoint.protocol:
        case "openai_responses":
            return OpenAIResponses(base_url=endpoint.base_url, **named)
        case "anthropic":
            from agno.models.anthropic import Claude

            return Claude(client_params={"base_url": endpoint.base_url}, **named)
        case "gemini":
            from agno.models.google import Gemini

            return Gemini(client_params={"http_options": {"base_url": endpoint.base_url}}, **named)
        case "bedrock":
            from agno.models.aws import AwsBedrock

            endpoint.redirect_bedrock_clients()  # It makes an async client of its own.
            credentials = endpoint.aws_options
            credentials["aws_region"] = credentials.pop("region_name")
            return AwsBedrock(id=endpoint.model, client=endpoint.bedrock_client(), **credentials)
    return OpenAILike(base_url=endpoint.base_url, **named)


class AgnoHarness(Harness):
    """An `Agent` on a `repairing` model, with telemetry off."""

    framework = "agno"
    protocols = PROTOCOLS
    name = "Agno Agent"
    own_tool: Any = staticmethod(tool)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Agent:
        return Agent(model=repairing(chat_model(endpoint)), tools=tools, telemetry=False, **options)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.run(query).content

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.arun(query)).content

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}
