"""One request to one model. Only this module knows LiteLLM."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from portact.core.metering import AskedCall, Reply
from portact.core.records import Usage
from portact.core.retrying import retry_after
from portact.core.run import active_run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError, MissingExtra, ModelError

_OWN_RETRIES = {"num_retries", "max_retries", "stream"}


class RequestedCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which `invoke` takes."""


@dataclass(kw_only=True)
class Completion:
    """A model's reply.

    Attributes:
        message: The reply as a message for the next request, with what its provider needs to see again.
    """

    text: str
    calls: list[RequestedCall]
    message: dict[str, Any] = field(repr=False)
    usage: Usage = field(default_factory=Usage)
    _reply: Reply = field(repr=False)

    @property
    def truncated(self) -> bool:
        return self._reply.truncated


class Provider:
    def __init__(
        self,
        model: str,
        api_base: str | None,
        api_key: str | None,
        timeout: float,
        settings: Mapping[str, Any],
    ) -> None:
        if not isinstance(model, str) or not model:
            raise DefinitionError(
                f'The model is {model!r}. Give a name, such as "mistral/mistral-small-latest".'
            )
        if clash := _OWN_RETRIES & settings.keys():
            raise DefinitionError(
                f"{', '.join(clash)}: not a setting here. Use retries=, or an agent's stream()."
            )
        self._label, self._api_base, self._api_key, self._timeout = model, api_base, api_key, timeout
        self._model, self._kind = _route(model, api_base)
        self._settings = dict(settings)

    def access_for(self, model: str) -> dict[str, Any]:
        same = _route(model, self._api_base)[1] == self._kind
        return {"api_base": self._api_base, "api_key": self._api_key} if same else {}

    async def ask(
        self, request: dict[str, Any], wait: Waiter, on_text: Callable[[str], None] | None
    ) -> Completion:
        litellm, stream = _litellm(), _Stream(on_text)
        arguments = {**self._settings, **request, **self._access(), "timeout": self._time(), "max_retries": 0}
        try:
            if on_text is None:
                response = await wait.either(
                    lambda: litellm.completion(**arguments), lambda: litellm.acompletion(**arguments)
                )
            else:
                response = await wait.either(lambda: stream.read(arguments), lambda: stream.aread(arguments))
        except Exception as error:
            # Not chained: a traceback would show the provider's message, which may quote the key.
            raise self._failure(error, stream.spoke) from None
        if response is None or not response.choices:
            raise ModelError(f"{self._label} gave a reply with nothing in it.")
        return _completion(response, self._label)

    def _time(self) -> float:
        if (run := active_run()) is None:
            return self._timeout
        run.check()
        return self._timeout if (left := run.time_left) is None else min(self._timeout, left + 0.1)

    def _access(self) -> dict[str, Any]:
        key = self._api_key
        if key is None and self._api_base is not None:
            key = "unused" if self._missing_variables() else None  # A server of one's own may need none.
        elif key is None and (missing := self._missing_variables()):
            raise ModelError(f"{self._label} needs a key. Set {' or '.join(missing)}, or pass api_key=.")
        return {"model": self._model, "api_base": self._api_base, "api_key": key}

    def _missing_variables(self) -> list[str]:
        """Only plain keys: cloud providers have too many ways to sign in for a check to know them all."""
        litellm = _litellm()
        if litellm.api_key or getattr(litellm, f"{self._kind}_key", None):
            return []
        missing = litellm.validate_environment(self._model)["missing_keys"]
        return missing if all(name.endswith("_API_KEY") for name in missing) else []

    def _failure(self, error: Exception, spoke: bool) -> ModelError:
        text = str(error).partition("\nTraceback")[0][:1000]
        for key in (self._api_key, *(v for name, v in os.environ.items() if name.endswith("_API_KEY"))):
            if key and len(key) >= 8:
                text = text.replace(key, "[key]")
        failure = ModelError(f"{self._label}: {text}")
        # Text that has reached the user cannot be taken back by a retry.
        failure.status_code = None if spoke else getattr(error, "status_code", None)
        failure.retry_after, failure.spoke = retry_after(error), spoke
        return failure


class _Stream:
    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self.spoke = False
        self._on_text = on_text
        self._chunks: list[Any] = []

    def read(self, arguments: dict[str, Any]) -> Any:
        for chunk in _litellm().completion(**arguments, stream=True, stream_options={"include_usage": True}):
            self._take(chunk)
        return _litellm().stream_chunk_builder(self._chunks, arguments["messages"])

    async def aread(self, arguments: dict[str, Any]) -> Any:
        chunks = await _litellm().acompletion(
            **arguments, stream=True, stream_options={"include_usage": True}
        )
        async for chunk in chunks:
            self._take(chunk)
        return _litellm().stream_chunk_builder(self._chunks, arguments["messages"])

    def _take(self, chunk: Any) -> None:
        if (run := active_run()) is not None:
            run.check()
        self._chunks.append(chunk)
        if self._on_text is not None and chunk.choices and (text := chunk.choices[0].delta.content):
            self.spoke = True
            self._on_text(text)


def _completion(response: Any, model: str) -> Completion:
    choice, usage = response.choices[0], getattr(response, "usage", None)
    text = choice.message.content or ""
    calls = [
        RequestedCall(call.id or "", call.function.name or "", call.function.arguments or "")
        for call in choice.message.tool_calls or ()
    ]
    reply = Reply(
        text=text,
        calls=[AskedCall(call.name, call.arguments) for call in calls],
        finish_reason=choice.finish_reason,
        model=model,
        input_tokens=getattr(usage, "prompt_tokens", None),
        output_tokens=getattr(usage, "completion_tokens", None),
        cached_tokens=getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None) or 0,
    )
    return Completion(
        text=text, calls=calls, message=choice.message.model_dump(exclude_none=True), _reply=reply
    )


def _route(model: str, api_base: str | None) -> tuple[str, str]:
    """The name that LiteLLM is given, and its provider."""
    litellm, prefix = _litellm(), model.partition("/")[0]
    if "/" in model and prefix in litellm.provider_list:
        return model, prefix
    if api_base is not None:
        return f"openai/{model}", "openai"
    try:
        return model, litellm.get_llm_provider(model)[1]
    except Exception:
        raise DefinitionError(
            f"No provider is known for {model!r}. Write it as provider/model, or pass api_base=."
        ) from None


@cache
def _litellm() -> Any:
    # Unless the application says otherwise, importing it fetches no price list and loads no .env file.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    try:
        import litellm
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("litellm", error) from error
    litellm.suppress_debug_info = True  # Otherwise each failure prints to stdout.
    return litellm
