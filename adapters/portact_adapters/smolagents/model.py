"""A smolagents model that reports to a run."""

import copy
from collections.abc import Callable, Generator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pydantic_core import from_json
from smolagents import ApiModel, ChatMessage, LiteLLMModel
from smolagents.models import agglomerate_stream_deltas

from portact.adapter import AskedCall, Reply, RequestReport, Run, give_distinct_ids
from portact.adapter.runtime import BLOCKING, complete, is_transient, prepare_client, retrying
from portact.adapter.values import as_dict

FINAL_ANSWER = "final_answer"
_DEFAULT_RETRIES = 2
_COUNTS = ("prompt_tokens", "completion_tokens")


class ReportingModel:
    """Wraps a model for one run, and reports each request. `tools` are the names of the agent's tools."""

    def __init__(self, model: Any, run: Run, tools: list[str]) -> None:
        self.asked_for_calls = False
        self._run, self._tools = run, tools
        self._retries = _DEFAULT_RETRIES
        self._model = self._stoppable(model) if isinstance(model, ApiModel) else model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def generate(self, messages: list[Any], **options: Any) -> ChatMessage:
        """Ask the model. If someone reads the answer as it arrives, the reply is streamed."""
        if self._streams_answer(options) and hasattr(self._model, "generate_stream"):
            stream = self.generate_stream(messages, **options)
            while True:
                try:
                    next(stream)
                except StopIteration as end:
                    return end.value  # type: ignore[no-any-return]
        with self._request(messages) as request:
            message = self._model.generate(messages, **options)
        return self._report(request, message)

    __call__ = generate

    def generate_stream(self, messages: list[Any], **options: Any) -> Generator[Any, None, ChatMessage]:
        """Ask the model, yield the pieces of its reply, and return the whole."""
        deltas, answer = [], _AnswerSoFar(self._run.on_text)
        with self._request(messages) as request:
            for delta in self._model.generate_stream(messages, **options):
                self._run.check()
                deltas.append(delta)
                if self._streams_answer(options):
                    answer.take(delta)
                yield delta
        return self._report(request, agglomerate_stream_deltas(deltas))

    def _streams_answer(self, options: dict[str, Any]) -> bool:
        return self._run.streaming and bool(options.get("tools_to_call_from"))

    def _request(self, messages: list[Any]) -> RequestReport:
        name = str(getattr(self._model, "model_id", None) or "unknown")
        prompt = [getattr(each, "content", each) for each in messages]
        return self._run.model_request(name, prompt, tools=self._tools)

    def _report(self, request: RequestReport, message: ChatMessage) -> ChatMessage:
        calls, usage = message.tool_calls or [], message.token_usage
        give_distinct_ids(calls, "id")
        asked = [AskedCall(call.function.name, call.function.arguments, id=call.id) for call in calls]
        answers = [as_dict(call.arguments).get("answer", "") for call in asked if call.name == FINAL_ANSWER]
        choices = getattr(message.raw, "choices", None) or [None]
        reply = Reply(
            text=str(answers[0] if answers else message.content or ""),
            calls=[call for call in asked if call.name != FINAL_ANSWER],
            finish_reason=getattr(choices[0], "finish_reason", None),
            model=getattr(message.raw, "model", None),
            input_tokens=usage.input_tokens if usage else None,
            output_tokens=usage.output_tokens if usage else None,
        )
        request.reply(reply)
        if calls:  # The reply no longer has the calls that the provider ran itself.
            left = {call.id for call in reply.calls}
            message.tool_calls = [c for c in calls if c.id in left or c.function.name == FINAL_ANSWER]
        self.asked_for_calls = bool(message.tool_calls)
        if answers and reply.truncated:
            self._run.refuse("truncated", "the answer was cut off")
        return message

    def _stoppable(self, original: Any) -> Any:
        """A copy of the model whose retries end with the run. Its own would sleep for minutes."""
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

        attempts = retrying(once, self._retries, BLOCKING, is_transient) if self._retries else once()
        response = complete(attempts)
        if not request.get("stream") and hasattr(response, "usage"):
            counts = {name: getattr(response.usage, name, None) for name in _COUNTS}
            if None in counts.values():  # smolagents would crash. Zeros are estimated.
                response.usage = SimpleNamespace(**{name: count or 0 for name, count in counts.items()})
        return response

    def _timeout(self, request: dict[str, Any]) -> dict[str, float]:
        if not isinstance(self._model, LiteLLMModel) or (left := self._run.time_left) is None:
            return {}
        own = request.get("timeout")
        return {"timeout": min(own, left + 0.1) if isinstance(own, int | float) else left + 0.1}


class _AnswerSoFar:
    """Passes on the text of the final answer, as it arrives inside the JSON arguments of a tool call."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._is_final, self._arguments, self._sent = False, "", 0

    def take(self, delta: Any) -> None:
        """Read the next piece of the reply."""
        for function in (call.function for call in delta.tool_calls or () if call.function):
            if function.name:
                self._is_final, self._arguments = function.name == FINAL_ANSWER, ""
            if self._is_final and function.arguments:
                self._arguments += function.arguments
                with suppress(ValueError, AttributeError):
                    answer = from_json(self._arguments, allow_partial="trailing-strings").get("answer")
                    if isinstance(answer, str):
                        self._on_text(answer[self._sent :])
                        self._sent = max(self._sent, len(answer))
