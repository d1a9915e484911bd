"""The same agent in four frameworks, and the one guard that goes around any of them."""

from typing import Any

from examples.chat.conversations import KEEP_SECONDS
from examples.chat.settings import Settings
from examples.chat.shop import build_actions, tenant_of
from portact import (
    LLM,
    CircuitBreaker,
    ProgressReport,
    ReActAgent,
    Route,
    RouterAgent,
    SafeReactAgent,
    Toolkit,
)
from portact.stores import Store
from portact.testing import Endpoint

INSTRUCTIONS = "You help a shop's customers to find and refund their orders. Answer briefly, in plain text."


def build_guard(settings: Settings, model: Endpoint, store: Store) -> SafeReactAgent:
    """The guard. Nothing in it depends on the framework, so any of the four resumes another's pause."""
    actions = build_actions(store)
    tracking = Route(
        actions["track_order"], match=r"(?i)^where is order (?P<number>\d+)\W*$", error_reply="{error}"
    )
    return SafeReactAgent(
        BUILDERS[settings.framework](model, actions),
        max_steps=5,
        timeout=settings.timeout,
        # Neither needs a model. The last one tells the customer what was done before the agent failed.
        fallback=[RouterAgent([tracking]), ProgressReport({"refund_order": "the refund of order {number}"})],
        fallback_timeout=settings.timeout / 4,
        breaker=CircuitBreaker(failures=50, reset_after=10, store=store, name="orders"),
        store=store,
        scope=tenant_of,
        request_ttl=KEEP_SECONDS,
    )


def portact_agent(model: Endpoint, actions: Toolkit) -> Any:
    """portact's own agent, which needs no framework."""
    llm = LLM(f"openai/{model.model}", api_base=model.base_url, api_key=model.api_key)
    return ReActAgent(llm, actions, INSTRUCTIONS)


def smolagents_agent(model: Endpoint, actions: Toolkit) -> Any:
    """A smolagents `ToolCallingAgent`."""
    from smolagents import LogLevel, OpenAIModel, ToolCallingAgent

    llm = OpenAIModel(model.model, api_base=model.base_url, api_key=model.api_key)
    tools = actions.as_tools("smolagents")
    return ToolCallingAgent(tools, llm, instructions=INSTRUCTIONS, verbosity_level=LogLevel.OFF)


def langchain_agent(model: Endpoint, actions: Toolkit) -> Any:
    """A LangChain agent, with no checkpointer."""
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    llm = ChatOpenAI(model=model.model, base_url=model.base_url, api_key=model.api_key)
    return create_agent(llm, actions.as_tools("langchain"), system_prompt=INSTRUCTIONS)


def pydantic_ai_agent(model: Endpoint, actions: Toolkit) -> Any:
    """A Pydantic AI agent, with no output type for deferred calls."""
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=model.base_url, api_key=model.api_key)
    llm = OpenAIChatModel(model.model, provider=provider)
    return Agent(llm, instructions=INSTRUCTIONS, tools=actions.as_tools("pydantic_ai"))


BUILDERS = {
    "portact": portact_agent,
    "smolagents": smolagents_agent,
    "langchain": langchain_agent,
    "pydantic_ai": pydantic_ai_agent,
}
