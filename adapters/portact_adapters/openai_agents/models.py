"""Copies of agents and models that keep what the SDK drops of a Chat Completions reply.

Its hooks never learn why a reply ended, so an answer that was cut off would pass for a whole one.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from copy import copy
from typing import Any

from agents import Agent, Handoff, Model, ModelProvider, OpenAIResponsesModel

from portact.adapter.driver import distinct_ids
from portact.models.clients import prepare_client


class Watch(ModelProvider):
    """Watches the replies of one run. As a provider, it stands in front of the one that resolves names."""

    def __init__(self, provider: ModelProvider) -> None:
        self.finish_reason: str | None = None
        self._provider = provider
        self._agents: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._taken_ids: set[str] = set()

    def get_model(self, model_name: str | None) -> Model:
        model: Model = self.model(self._provider.get_model(model_name))
        return model

    async def aclose(self) -> None:
        await self._provider.aclose()

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._agents:
            self._agents[id(original)] = original, (agent := copy(original))
            agent.model = self.model(original.model)
            agent.handoffs = [self._handoff(each) for each in original.handoffs]
        return self._agents[id(original)][1]

    def knows(self, agent: Agent[Any]) -> bool:
        return any(agent is each for _, each in self._agents.values())

    def model(self, original: Any) -> Any:
        prepare_client(getattr(original, "_client", None))
        fetch = getattr(type(original), "_fetch_response", None)
        if fetch is None or isinstance(original, OpenAIResponsesModel):  # That one raises if it is cut off.
            return original

        async def fetch_and_read(*args: Any, **kwargs: Any) -> Any:
            fetched = await fetch(model, *args, **kwargs)
            if isinstance(fetched, tuple):
                return fetched[0], _Stream(fetched[1], self)
            self.read(fetched, {})
            return fetched

        model = copy(original)
        model._fetch_response = fetch_and_read
        return model

    def read(self, completion: Any, ids: dict[tuple[int, str], str]) -> None:
        """Note why a reply or a chunk ended. Give a repeated call id a fresh one, or the SDK ends the run."""
        for choice in (getattr(completion, "choices", None) or ())[:1]:
            self.finish_reason = choice.finish_reason or self.finish_reason
            said = getattr(choice, "delta", None) or getattr(choice, "message", None)
            for position, call in enumerate(getattr(said, "tool_calls", None) or ()):
                if call.id:
                    key = getattr(call, "index", position), call.id
                    call.id = ids[key] = ids.get(key) or self._unused(call.id)

    def _unused(self, given: str) -> str:
        if given in self._taken_ids:
            _, given = distinct_ids([given, given])
        self._taken_ids.add(given)
        return given

    def _handoff(self, original: Any) -> Any:
        if not isinstance(original, Handoff):
            return self.agent(original)

        async def hand_over(context: Any, arguments: str) -> Agent[Any]:
            return self.agent(await original.on_invoke_handoff(context, arguments))

        handoff = copy(original)
        handoff.on_invoke_handoff = hand_over
        return handoff


class _Stream:
    def __init__(self, chunks: Any, watch: Watch) -> None:
        self._chunks, self._watch = chunks, watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        ids: dict[tuple[int, str], str] = {}
        async for chunk in self._chunks:
            self._watch.read(chunk, ids)
            yield chunk
