"""A LlamaIndex model that reports to a run."""

from __future__ import annotations

from collections.abc import AsyncIterator
from copy import copy
from functools import partial
from typing import Any

from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import LLM, ChatResponse

from portact.adapter.driver import distinct_ids
from portact.models.clients import prepare_client
from portact.run.run import Run
from portact.types.records import Step
from portact.types.replies import AskedCall, Reply

HANDOFF = "handoff"


def reporting(original: LLM, run: Run) -> LLM:
    """A copy of the model, whose every request an agent may make goes through `run`."""
    requests, model = _Requests(original, run), copy(original)
    for name in ("achat", "achat_with_tools"):
        vars(model)[name] = partial(requests.whole, name)
    for name in ("astream_chat", "astream_chat_with_tools"):
        vars(model)[name] = partial(requests.streamed, name)
    return model


class _Requests:
    def __init__(self, model: Any, run: Run) -> None:
        self._model, self._run = model, run
        self._is_openai = any(cls.__module__ == "llama_index.llms.openai.base" for cls in type(model).__mro__)
        if self._is_openai and model.reuse_client:
            prepare_client(model._get_aclient())
            self._model = model.model_copy(update={"max_retries": 0})  # Its client retries already.

    async def whole(self, method: str, /, *args: Any, **kwargs: Any) -> ChatResponse:
        step = self._before(args, kwargs)
        try:
            response: ChatResponse = await getattr(self._model, method)(*args, **kwargs)
        except Exception:
            self._run.on_reply(step, None)
            raise
        self._after(step, response, _finish_reason(response))
        return response

    async def streamed(self, method: str, /, *args: Any, **kwargs: Any) -> AsyncIterator[ChatResponse]:
        usage = {"stream_options": {"include_usage": True}} if self._is_openai else {}
        return self._chunks(method, args, {**usage, **kwargs})

    async def _chunks(self, method: str, args: Any, kwargs: Any) -> AsyncIterator[ChatResponse]:
        step, last, finish_reason, said = self._before(args, kwargs), None, None, 0
        try:
            async for last in await getattr(self._model, method)(*args, **kwargs):
                finish_reason = _finish_reason(last) or finish_reason
                text = last.message.content or ""
                if not method.endswith("with_tools"):  # A ReAct agent thinks aloud first.
                    text = text.partition("Answer:")[2].lstrip()
                self._run.on_text(text[said:])
                said = len(text)
                yield last
        except Exception:
            self._run.on_reply(step, None)
            raise
        if last is None:
            self._run.on_reply(step, None)
            self._run.refuse("error", "the model's stream ended with no reply")
        self._after(step, last, finish_reason)

    def _before(self, args: Any, kwargs: Any) -> Step:
        prompt = kwargs.get("chat_history") or kwargs.get("messages") or (args[0] if args else None)
        return self._run.before_request(
            self._model.metadata.model_name, partial(_content, list(prompt or ()), kwargs.get("tools") or ())
        )

    def _after(self, step: Step, response: ChatResponse, finish_reason: str | None) -> None:
        blocks = [block for block in response.message.blocks if isinstance(block, ToolCallBlock)]
        for block, own_id in zip(blocks, distinct_ids(block.tool_call_id for block in blocks), strict=True):
            block.tool_call_id = own_id
        counts, usage = response.additional_kwargs, _field(response.raw, "usage")
        reply = Reply(
            text=response.message.content or "",
            calls=[AskedCall(each.tool_name, each.tool_kwargs, each.tool_name != HANDOFF) for each in blocks],
            finish_reason=finish_reason,
            model=_field(response.raw, "model"),
            input_tokens=counts.get("prompt_tokens", _field(usage, "input_tokens", "prompt_tokens")),
            output_tokens=counts.get(
                "completion_tokens", _field(usage, "output_tokens", "completion_tokens")
            ),
            cached_tokens=_field(_field(usage, "prompt_tokens_details"), "cached_tokens") or 0,
        )
        self._run.on_reply(step, reply)


def _content(messages: list[Any], tools: Any) -> list[Any]:
    offered = [(tool.metadata.description, tool.metadata.get_parameters_dict()) for tool in tools]
    return [*map(str, messages), *offered]


def _finish_reason(response: ChatResponse) -> Any:
    """LlamaIndex leaves it in the provider's own form."""
    choices = _field(response.raw, "choices")
    return _field(choices[0] if choices else response.raw, "finish_reason", "stop_reason", "done_reason")


def _field(raw: Any, *names: str) -> Any:
    found = (raw.get(name) if isinstance(raw, dict) else getattr(raw, name, None) for name in names)
    return next((value for value in found if value is not None), None)
