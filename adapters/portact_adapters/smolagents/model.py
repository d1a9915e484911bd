"""A smolagents model that reports to a run."""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pydantic_core import from_json
from smolagents import ApiModel, ChatMessage, LiteLLMModel
from smolagents.models import agglomerate_stream_deltas

from portact.adapter.driver import distinct_ids
from portact.concurrency.retrying import is_transient, retrying
from portact.concurrency.waiting import BLOCKING, complete
from portact.models.clients import prepare_client
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.records import Step
from portact.types.replies import AskedCall, Reply

FINAL_ANSWER = "final_answer"
_DEFAULT_RETRIES = 2
_COUNTS = ("prompt_tokens", "completion_tokens")


class ReportingModel:
    def __init__(self, model: Any, run: Run) -> None:
        self.asked_for_calls = False
        self._run = run
        self._finish_reason: str | None = None
        self._retries = _DEFAULT_RETRIES
        self._model = self._stoppable(model) if isinstance(model, ApiModel) else model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def generate(self, messages: list[Any], **options: Any) -> ChatMessage:
        if (
            self._run.streaming
            and options.get("tools_to_call_from")
            and hasattr(self._model, "generate_stream")
        ):
            stream = self.generate_stream(messages, **options)
            while True:
                try:
                    next(stream)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
        step = self._before(messages)
        try:
            message: ChatMessage = self._model.generate(messages, **options)
        except Exception:
            self._run.on_reply(step, None)
            raise
        self._note_finish(message.raw)
        return self._after(step, message)

    __call__ = generate

    def generate_stream(self, messages: list[Any], **options: Any) -> Generator[Any, None, ChatMessage]:
        step, deltas = self._before(messages), []
        answer = _AnswerSoFar(self._run.on_text)
        try:
            for delta in self._model.generate_stream(messages, **options):
                self._run.check()
                deltas.append(delta)
                if self._run.streaming and options.get("tools_to_call_from"):
                    answer.take(delta)
                yield delta
        except Exception:
            self._run.on_reply(step, None)
            raise
        return self._after(step, agglomerate_stream_deltas(deltas))

    def _before(self, messages: list[Any]) -> Step:
        self._finish_reason = None
        name = str(getattr(self._model, "model_id", None) or "unknown")
        return self._run.before_request(name, lambda: [getattr(each, "content", each) for each in messages])

    def _after(self, step: Step, message: ChatMessage) -> ChatMessage:
        calls, usage = message.tool_calls or [], message.token_usage
        for call, own_id in zip(calls, distinct_ids(call.id for call in calls), strict=True):
            call.id = own_id
        self.asked_for_calls = bool(calls)
        asked = [AskedCall(call.function.name, call.function.arguments) for call in calls]
        answers = [
            str(as_dict(call.arguments).get("answer", "")) for call in asked if call.name == FINAL_ANSWER
        ]
        reply = Reply(
            text=answers[0] if answers else str(message.content or ""),
            calls=[call for call in asked if call.name != FINAL_ANSWER],
            finish_reason=self._finish_reason,
            model=getattr(message.raw, "model", None),
            input_tokens=usage.input_tokens if usage else None,
            output_tokens=usage.output_tokens if usage else None,
        )
        self._run.on_reply(step, reply)
        if answers and reply.truncated:
            self._run.refuse("truncated", "the answer was cut off")
        return message

    def _stoppable(self, original: Any) -> Any:
        """Its own retries sleep for minutes. Its client's go on after a stop, unless it can be prepared."""
        model = copy.copy(original)
        if isinstance(model, LiteLLMModel):
            model.kwargs = dict(model.kwargs)
            self._retries = model.kwargs.pop("num_retries", model.kwargs.get("max_retries", _DEFAULT_RETRIES))
            model.kwargs["max_retries"] = 0
        elif prepare_client(model.client) or model.retryer.max_attempts <= 1:
            self._retries = 0
        model.retryer = self._send
        return model

    def _send(self, create: Callable[..., Any], /, **request: Any) -> Any:
        async def once() -> Any:
            self._run.check()
            return create(**{**request, **self._timeout(request)})

        response = complete(
            retrying(once, self._retries, BLOCKING, is_transient) if self._retries else once()
        )
        if request.get("stream"):
            return map(self._note_finish, response)
        if hasattr(response, "usage"):
            counts = {name: getattr(response.usage, name, None) for name in _COUNTS}
            if None in counts.values():  # smolagents would crash. Zeros are estimated.
                response.usage = SimpleNamespace(**{name: count or 0 for name, count in counts.items()})
        return response

    def _timeout(self, request: dict[str, Any]) -> dict[str, float]:
        if not isinstance(self._model, LiteLLMModel) or (left := self._run.time_left) is None:
            return {}
        own = request.get("timeout")
        return {"timeout": min(own, left + 0.1) if isinstance(own, int | float) else left + 0.1}

    def _note_finish(self, response: Any) -> Any:
        with suppress(AttributeError, IndexError, TypeError):
            self._finish_reason = response.choices[0].finish_reason or self._finish_reason
        return response


class _AnswerSoFar:
    """The answer arrives inside the JSON arguments of a tool call."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._is_final, self._arguments, self._said = False, "", 0

    def take(self, delta: Any) -> None:
        for function in (call.function for call in delta.tool_calls or () if call.function):
            if function.name:
                self._is_final, self._arguments = function.name == FINAL_ANSWER, ""
            if self._is_final and function.arguments:
                self._arguments += function.arguments
                with suppress(ValueError, AttributeError):
                    answer = from_json(self._arguments, allow_partial="trailing-strings").get("answer")
                    if isinstance(answer, str):
                        self._say(answer[self._said :])
                        self._said = max(self._said, len(answer))
