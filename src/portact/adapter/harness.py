"""A framework's real agent on a model's endpoint, built and asked in one way for all."""

from __future__ import annotations

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from portact.errors import MissingExtra
from portact.frameworks import find_adapter
from portact.tools.action import BaseAction

PROTOCOLS = ("openai", "openai_responses", "anthropic", "gemini", "bedrock")
"""The wire protocols: Chat Completions, Responses, Messages, generateContent and Converse."""


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served. Frameworks send native tool calls only for a model name that they know.

    Attributes:
        base_url: The address as the provider's own SDK takes it.
        protocol: One of `PROTOCOLS`.
    """

    base_url: str
    model: str = "gpt-4o"
    api_key: str = field(default="unused", repr=False)
    protocol: str = "openai"

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise ValueError(f"{self.protocol!r} is not a protocol. Use one of {', '.join(PROTOCOLS)}.")

    @property
    def litellm_model(self) -> str:
        """The name by which LiteLLM speaks this protocol to this model."""
        routes = {"openai_responses": "openai/responses", "bedrock": "bedrock/converse"}
        return f"{routes.get(self.protocol, self.protocol)}/{self.model}"

    @property
    def litellm_options(self) -> dict[str, Any]:
        """The keywords that point LiteLLM here."""
        if self.protocol == "bedrock":
            options = self.aws_options
            options["aws_region_name"] = options.pop("region_name")
            return {"api_base": self.base_url, **options}
        version = "/v1beta" if self.protocol == "gemini" else ""
        return {"api_base": self.base_url + version, "api_key": self.api_key}

    @property
    def aws_options(self) -> dict[str, Any]:
        """A region and made-up credentials for a `boto3.Session`, so that it looks for no real ones."""
        return {
            "aws_access_key_id": "scripted",
            "aws_secret_access_key": self.api_key,
            "region_name": "us-east-1",
        }

    def bedrock_client(self) -> Any:
        """A boto3 client of the Bedrock runtime at this address."""
        import boto3  # type: ignore[import-untyped]

        return boto3.client("bedrock-runtime", endpoint_url=self.base_url, **self.aws_options)

    def redirect_bedrock_clients(self) -> None:
        """Point this process's later Bedrock clients here, for a framework whose model takes no address."""
        os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = self.base_url


class Harness(ABC):
    """One kind of agent of one framework. An adapter offers these so that the shared suites can test it.

    Attributes:
        framework: The adapter's name.
        name: The kind of agent, as a table shows it.
        protocols: Those of `PROTOCOLS` for which `build` has a client.
        gaps: Each conformance case that this agent cannot pass, with the reason. A gap that passes fails.
    """

    framework: str
    name: str
    protocols: tuple[str, ...] = ("openai",)
    gaps: Mapping[str, str] = {}

    def agent(self, actions: Iterable[BaseAction], endpoint: Endpoint, **options: Any) -> Any:
        """An agent whose tools are exported from `actions`."""
        if endpoint.protocol not in self.protocols:
            raise ValueError(
                f"{self.name} has no client for {endpoint.protocol}. Use one of {', '.join(self.protocols)}."
            )
        return self.build([action.as_tool(self.framework) for action in actions], endpoint, **options)

    @abstractmethod
    def build(self, tools: list[Any], endpoint: Endpoint, **options: Any) -> Any:
        """An agent with native `tools` and default client settings. `options` go to its constructor."""

    @abstractmethod
    def own_tool(self, function: Callable[..., Any]) -> Any:
        """A tool that the framework itself makes from a function with a Google docstring."""

    def own_schema_tool(
        self, name: str, description: str, schema: dict[str, Any], function: Callable[..., Any]
    ) -> Any:
        """A tool that the framework itself makes from a JSON Schema, to compare with."""
        raise NotImplementedError

    @abstractmethod
    def ask(self, agent: Any, query: str) -> Any:
        """The agent's answer, with no guard."""

    async def aask(self, agent: Any, query: str) -> Any:
        return await asyncio.to_thread(self.ask, agent, query)

    def aask_and_wait(self, agent: Any, query: str) -> Any:
        """`ask` for a framework that has no sync entry."""
        return asyncio.run_coroutine_threadsafe(self.aask(agent, query), _bare_loop()).result()

    def pause_options(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """What lets the agent pause for approval: keywords for `build`, and keywords for the guard's `run`.

        Both are empty if the agent can always pause. `None` if the framework has no pause of its own.
        """
        return None

    def artifacts(self, native: Any) -> list[Any] | None:
        """What the framework's side channel holds in `RunResult.native`. `None` if it has no such channel."""
        return None

    def __repr__(self) -> str:
        return self.name


@cache
def _bare_loop() -> asyncio.AbstractEventLoop:
    """It lasts, since frameworks keep async connections from one agent to the next.

    It is not the guards' loop. The OpenAI client of a dropped agent is closed after the collector has freed
    its sockets, and so unregisters whichever request on this loop has been given their numbers since.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="portact-harness", daemon=True).start()
    return loop


def harnesses(*frameworks: str) -> list[Harness]:
    """The harnesses of the adapters with these names."""
    found = []
    for adapter in map(find_adapter, frameworks):
        try:
            found += adapter.harnesses()
        except ModuleNotFoundError as error:
            raise MissingExtra.naming(adapter.extra or "all", error) from error
    return found
