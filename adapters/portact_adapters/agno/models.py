"""Asking an Agno model so that an async run, and a stream, give what a plain sync run would."""

import sys
from asyncio import to_thread
from collections.abc import AsyncIterator
from typing import Any


async def ask(model: Any, **request: Any) -> Any:
    """The model's whole reply."""
    if _is_sync_only(model):
        return await to_thread(model.invoke, **request)
    return await model.ainvoke(**request)


async def stream(model: Any, **request: Any) -> AsyncIterator[Any]:
    """The pieces of the model's reply."""
    if _is_sync_only(model):
        pieces = model.invoke_stream(**request)
        while (piece := await to_thread(lambda: next(pieces, None))) is not None:
            yield piece
    else:
        async for piece in model.ainvoke_stream(**request):
            yield piece


def join_calls(model: Any, pieces: list[Any]) -> Any:
    """The calls of a stream. Agno drops a provider's extra fields, such as Gemini's signature."""
    calls = model.parse_tool_calls(pieces)
    for piece in pieces:
        if extra := getattr(piece, "model_extra", None):
            for call in (each for each in calls if each.get("id") == piece.id):
                call.update(extra | call)
    return calls


def _is_sync_only(model: Any) -> bool:
    """Agno's Bedrock model needs aioboto3 for async requests, which an application may never have made."""
    bedrock = sys.modules.get("agno.models.aws.bedrock")
    if bedrock is None or not isinstance(model, bedrock.AwsBedrock):
        return False
    return model.async_client is None and "aioboto3" not in sys.modules
