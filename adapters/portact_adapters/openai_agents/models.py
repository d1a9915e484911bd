"""Reading what the SDK drops of a Chat Completions reply. Its hooks never learn that one was cut off."""

from collections.abc import AsyncIterator
from typing import Any

from agents import ModelProvider

from portact.adapter import fresh_call_id
from portact.adapter.runtime import prepare_client
from portact_adapters.openai_agents._compat import wrap_fetch
from portact_adapters.openai_agents.items import with_files_shown


class ReplyReader(ModelProvider):
    """Reads the raw replies of one run. As a provider, it wraps the one that finds models by name."""

    def __init__(self, provider: ModelProvider) -> None:
        self.finish_reason: str | None = None
        self._provider = provider
        self._used_ids: set[str] = set()

    def get_model(self, model_name: str | None) -> Any:
        return self.wrap(self._provider.get_model(model_name))

    async def aclose(self) -> None:
        await self._provider.aclose()

    def wrap(self, model: Any) -> Any:
        """A copy of `model` whose replies are read."""
        for attribute in getattr(model, "__dict__", {}).values():
            prepare_client(attribute)
        return wrap_fetch(model, self._fetch)

    async def _fetch(self, fetch: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kwargs.get("input"), list):
            kwargs["input"] = self._prepare_input(kwargs["input"])
        elif len(args) > 1 and isinstance(args[1], list):  # After the system prompt comes the input.
            args = (args[0], self._prepare_input(args[1]), *args[2:])
        fetched = await fetch(*args, **kwargs)
        if isinstance(fetched, tuple):
            return fetched[0], _Stream(fetched[1], self)
        self.read(fetched, {})
        return fetched

    def _prepare_input(self, items: list[Any]) -> list[Any]:
        """The input to send. Its call ids count as used, since another worker may have made those calls."""
        self._used_ids.update(
            item["call_id"] for item in items if isinstance(item, dict) and "call_id" in item
        )
        return with_files_shown(items)

    def read(self, completion: Any, ids: dict[tuple[int, str], str]) -> None:
        """Note why a reply or a chunk ended. Replace a call id that was used before, or the SDK ends the run.

        Args:
            ids: The ids given so far to this reply's calls, since each chunk of a call may repeat its id.
        """
        for choice in (getattr(completion, "choices", None) or ())[:1]:
            self.finish_reason = choice.finish_reason or self.finish_reason
            message = getattr(choice, "delta", None) or getattr(choice, "message", None)
            for position, call in enumerate(getattr(message, "tool_calls", None) or ()):
                key = getattr(call, "index", position), call.id
                if call.id and key not in ids:
                    ids[key] = call.id
                    while ids[key] in self._used_ids:  # An earlier worker may have had the same fresh id.
                        ids[key] = fresh_call_id()
                    self._used_ids.add(ids[key])
                call.id = ids.get(key, call.id)


class _Stream:
    """A stream whose chunks are read as they pass."""

    def __init__(self, chunks: Any, reader: ReplyReader) -> None:
        self._chunks, self._reader = chunks, reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        ids: dict[tuple[int, str], str] = {}
        async for chunk in self._chunks:
            self._reader.read(chunk, ids)
            yield chunk
