"""Agno's real agent, for the shared test suites."""

from typing import Any

from agno.agent import Agent
from agno.models.openai import OpenAILike
from agno.tools import tool

from portact.testing import Endpoint, Harness
from portact_adapters.agno.tools import repairing


class AgnoHarness(Harness):
    """An `Agent` on a `repairing` model, with telemetry off."""

    framework = "agno"
    name = "Agno Agent"
    own_tool: Any = staticmethod(tool)

    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Agent:
        model = OpenAILike(id=endpoint.model, base_url=endpoint.base_url, api_key=endpoint.api_key)
        return Agent(model=repairing(model), tools=tools, telemetry=False, **options)

    def ask(self, agent: Any, query: str) -> Any:
        return agent.run(query).content

    async def aask(self, agent: Any, query: str) -> Any:
        return (await agent.arun(query)).content

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {}
