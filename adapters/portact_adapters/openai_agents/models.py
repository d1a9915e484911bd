"""Repairing what a Chat Completions model is sent, and what it replies, where the SDK would fail on it."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from copy import copy
from functools import partial
from typing import Any

from agents import ModelProvider

from portact.adapter import fresh_call_id
from portact_adapters.openai_agents.items import with_files_shown

_CHAT_MODELS = {"OpenAIChatCompletionsModel", "LitellmModel", "AnyLLMModel"}


class RepairingProvider(ModelProvider):
    """Wraps the models of one run, and the provider that finds them by name."""

    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider
        self._used_ids: set[str] = set()

    def get_model(self, model_name: str | None) -> Any:
        return self.wrap(self._provider.get_model(model_name))

    async def aclose(self) -> None:
        await self._provider.aclose()

    def wrap(self, original: Any) -> Any:
        """A copy of a Chat Completions model that is repaired. Any other is returned as it is."""
        if _CHAT_MODELS.isdisjoint(kind.__name__ for kind in type(original).__mro__):
            return original
        model = copy(original)
        model.get_response = partial(self._whole, original)
        model.stream_response = partial(self._streamed, original)
        return model

    async def _whole(
        self, model: Any, /, system_instructions: Any, input: Any, *args: Any, **named: Any
    ) -> Any:
        response = await model.get_response(system_instructions, self._prepared(input), *args, **named)
        self._renew_ids(response.output)
        return response

    async def _streamed(
        self, model: Any, /, system_instructions: Any, input: Any, *args: Any, **named: Any
    ) -> AsyncIterator[Any]:
        events = model.stream_response(system_instructions, self._prepared(input), *args, **named)
        async with aclosing(events):
            async for event in events:
                if event.type == "response.completed":
                    self._renew_ids(event.response.output)
                yield event

    def _prepared(self, items: Any) -> Any:
        """The input to send. Its call ids count as used, since another worker may have made those calls."""
        if not isinstance(items, list):
            return items
        self._used_ids.update(
            each["call_id"] for each in items if isinstance(each, dict) and "call_id" in each
        )
        return with_files_shown(items)

    def _renew_ids(self, output: list[Any]) -> None:
        """Replace each call id that was used before, or the SDK ends the run."""
        for call in (item for item in output if item.type == "function_call" and item.call_id):
            while call.call_id in self._used_ids:  # An earlier worker may have had the same fresh id.
                call.call_id = fresh_call_id()
            self._used_ids.add(call.call_id)
