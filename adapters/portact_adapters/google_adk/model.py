"""A `LiteLlm` that lets faulty argument text reach an action."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing
from typing import Any

from google.adk.models.lite_llm import LiteLlm, LiteLLMClient
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from portact.adapter.values import as_dict
from portact_adapters.google_adk.tool import ActionTool


class RepairingLiteLlm(LiteLlm):
    """A `LiteLlm` that repairs calls of actions. The stock class ends the run on JSON it cannot parse."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        ours = {name for name, tool in llm_request.tools_dict.items() if isinstance(tool, ActionTool)}
        model = self.model_copy(update={"llm_client": _RepairingClient(self.llm_client, ours)})
        async with aclosing(LiteLlm.generate_content_async(model, llm_request, stream)) as responses:
            async for response in responses:
                yield response


class _RepairingClient(LiteLLMClient):
    """Rewrites the arguments of the named tools as valid JSON. Others could then run on their defaults."""

    def __init__(self, client: LiteLLMClient, names: Collection[str]) -> None:
        self._client, self._names = client, names

    async def acompletion(self, *args: Any, **request: Any) -> Any:
        response: Any = await self._client.acompletion(*args, **request)
        if request.get("stream"):
            return self._streamed(response)
        for choice in response.choices:
            for call in choice.message.tool_calls or ():
                self._repair([call.function])
        return response

    async def _streamed(self, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """Pass text on at once. From the first call on, hold chunks until the arguments are whole."""
        held, calls, by_index = [], [], dict[int, list[Any]]()
        async for chunk in chunks:
            for piece in (chunk.choices and chunk.choices[0].delta.tool_calls) or ():
                if piece.function.name or piece.index not in by_index:
                    by_index[piece.index] = []
                    calls.append(by_index[piece.index])
                by_index[piece.index].append(piece.function)
            if calls:
                held.append(chunk)
            else:
                yield chunk
        for pieces in calls:
            self._repair(pieces)
        for chunk in held:
            yield chunk

    def _repair(self, pieces: list[Any]) -> None:
        if pieces[0].name in self._names:
            text = "".join(piece.arguments or "" for piece in pieces)
            for piece in pieces:
                piece.arguments = ""
            pieces[0].arguments = json.dumps(as_dict(text))
