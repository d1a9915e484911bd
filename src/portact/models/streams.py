"""Reading a reply that LiteLLM streams, so that it ends up as it would have come whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from portact.concurrency.cancel_scope import check_cancelled

OnText = Callable[[str], None]

_STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
# LiteLLM puts these together itself.
_STANDARD_FIELDS = frozenset(
    {"role", "content", "tool_calls", "function_call", "function", "id", "type", "index"}
    | {"thinking_blocks", "provider_specific_fields"}
)
# Every piece of a field repeats these.
_LABELS = frozenset({"id", "type", "index", "format"})


class StreamReader:
    """Reads a streamed reply, and passes each piece of its text to `on_text`."""

    def __init__(self, litellm: Any, on_text: OnText | None) -> None:
        self.text_was_streamed = False
        self._litellm, self._on_text = litellm, on_text
        self._chunks: list[Any] = []

    def read(self, arguments: dict[str, Any]) -> Any:
        """Send the request, and return the response that its chunks add up to."""
        for chunk in self._litellm.completion(**arguments, **_STREAMING):
            self._take(chunk)
        return self._response(arguments["messages"])

    async def aread(self, arguments: dict[str, Any]) -> Any:
        """`read`, for async callers."""
        async for chunk in await self._litellm.acompletion(**arguments, **_STREAMING):
            self._take(chunk)
        return self._response(arguments["messages"])

    def _take(self, chunk: Any) -> None:
        check_cancelled()
        self._chunks.append(chunk)
        if self._on_text is not None and chunk.choices and (text := chunk.choices[0].delta.content):
            self.text_was_streamed = True
            self._on_text(text)

    def _response(self, messages: list[Any]) -> Any:
        deltas = [
            chunk.choices[0].delta.model_dump(exclude_none=True) for chunk in self._chunks if chunk.choices
        ]
        response = self._litellm.stream_chunk_builder(self._chunks, messages)
        if response is not None and response.choices:
            _restore_extra_fields(response.choices[0].message, deltas)
        return response


def _restore_extra_fields(message: Any, deltas: list[dict[str, Any]]) -> None:
    """Give `message` and its calls the provider's own fields, such as signatures, which LiteLLM drops."""
    _restore(message, deltas)
    pieces_of_calls: dict[int, list[dict[str, Any]]] = {}
    for delta in deltas:
        for piece in delta.get("tool_calls", ()):
            pieces_of_calls.setdefault(piece.get("index", 0), []).append(piece)
    for call, (_, pieces) in zip(message.tool_calls or (), sorted(pieces_of_calls.items()), strict=False):
        _restore(call, pieces)


def _restore(whole: Any, pieces: list[dict[str, Any]]) -> None:
    fields: dict[str, Any] = {}
    for piece in pieces:
        for name in piece.keys() - _STANDARD_FIELDS:
            if getattr(whole, name, None) is None:
                fields[name] = _joined(fields.get(name), piece[name])
    for name, value in sorted(fields.items()):
        setattr(whole, name, value)


def _joined(start: Any, piece: Any) -> Any:
    """A streamed value with its next piece. Texts grow, and so do list items that have the same `index`."""
    if isinstance(start, str) and isinstance(piece, str):
        return start + piece
    if isinstance(start, dict) and isinstance(piece, dict):
        grown = {name: _joined(start.get(name), piece[name]) for name in piece.keys() - _LABELS}
        return {**start, **piece, **grown}
    if isinstance(start, list) and isinstance(piece, list):
        for item in piece:
            if start and _is_same_item(start[-1], item):
                start[-1] = _joined(start[-1], item)
            else:
                start.append(item)
        return start
    return start if piece is None else piece


def _is_same_item(last: Any, piece: Any) -> bool:
    if not isinstance(last, dict) or not isinstance(piece, dict) or "index" not in piece:
        return False
    return all(last[name] == piece[name] for name in _LABELS & last.keys() & piece.keys())
