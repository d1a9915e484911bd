"""One request to one model. Only this module knows LiteLLM."""

from __future__ import annotations

import logging
import os
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from portact.concurrency.cancel_scope import check_cancelled, time_left
from portact.concurrency.retrying import is_quota_spent, retry_after
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError, MissingExtra, ModelError
from portact.models.fitting import Fitter, Request
from portact.models.streams import OnText, StreamReader
from portact.run.exchanges import add_counts, own_exchanges
from portact.text.secrets import masker
from portact.tools.sdks.openai import chat_finish_reason
from portact.tools.sdks.reply import field as field_of
from portact.types.records import Usage
from portact.types.replies import AskedCall, Reply

_REMEDIES = {
    **dict.fromkeys(["num_retries", "max_retries"], "Pass retries= to LLM"),
    **dict.fromkeys(["base_url", "api_base"], "Pass api_base= to LLM"),
    **{name: f"Pass {name}= to LLM" for name in ("api_key", "fallbacks", "model", "retries")},
    "stream": "Use an agent's stream()",
}
_SECRET_NAME = re.compile("(?:key|token|secret|password|authorization)$", re.IGNORECASE)
_NAMES_STREAMING = re.compile(r"\bstream", re.IGNORECASE)
_FOR_ONE_PROVIDER = ("headers", "extra_headers", "api_version", "organization")


class RequestedCall(NamedTuple):
    """A tool call in an `LLM`'s reply."""

    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which `invoke` takes."""


CallsIn = Callable[[str], list[RequestedCall]]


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
        """Whether the reply was cut off, filtered or refused. If so, use neither its text nor its calls."""
        return self._reply.truncated


def check_settings(settings: Mapping[str, Any]) -> None:
    """Raise `DefinitionError` for a setting that would add retries or send a key somewhere else."""
    for name in settings.keys() & _REMEDIES.keys():
        raise DefinitionError(f"{name} is not a setting of a request. {_REMEDIES[name]}.")


class Provider:
    """Sends requests to one model, with its endpoint, key and default settings."""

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
        if not isinstance(api_key, str | None):
            raise DefinitionError(f"api_key is a {type(api_key).__name__}. Give text.")
        if api_base is not None and not str(api_base).lower().startswith(("http://", "https://")):
            raise DefinitionError("api_base is no URL. Write it as http://localhost:8000/v1.")
        check_settings(settings)
        self._label, self._api_base, self._timeout = model, api_base, timeout
        self._api_key = (api_key or "").strip() or None  # One read from a file ends in a newline.
        self._model, self._kind = _route(model, api_base)
        self._settings, self._can_stream = dict(settings), True
        self._fitter = Fitter(self._model, self._kind, has_own_endpoint=api_base is not None)

    def settings_for(self, model: str) -> dict[str, Any]:
        """What a fallback inherits. A key, an endpoint and headers never go to another provider."""
        settings = {**self._settings, "timeout": self._timeout}
        if isinstance(model, str) and _route(model, self._api_base)[1] == self._kind:
            return {**settings, "api_base": self._api_base, "api_key": self._api_key}
        return {name: value for name, value in settings.items() if name not in _FOR_ONE_PROVIDER}

    async def ask(
        self, request: Request, wait: Waiter, on_text: OnText | None, calls_in: CallsIn | None
    ) -> Completion:
        """Send a request, and return the reply. Raises `ModelError`.

        A server that turns out to refuse or to ignore streaming is asked for whole replies from then on.
        """
        if on_text is None or not self._can_stream:
            return await self._ask(request, wait, None, calls_in)
        lost = Reply()
        try:
            completion = await self._ask(request, wait, on_text, calls_in)
        except ModelError as error:
            if error.status_code not in (400, 422) or not _NAMES_STREAMING.search(str(error)):
                raise
        else:
            exchanges = own_exchanges()
            if completion.text or completion.calls or not exchanges or not exchanges[-1].came_whole:
                return completion
            lost = exchanges[-1].reply  # LiteLLM found no events in it, but it is paid for.
        completion = await self._ask(request, wait, None, calls_in)
        self._can_stream = False
        add_counts(completion._reply, lost)
        return completion

    async def _ask(
        self, request: Request, wait: Waiter, on_text: OnText | None, calls_in: CallsIn | None
    ) -> Completion:
        """If the model refuses a setting that the request can do without, it is sent again without that."""
        while True:
            try:
                response = await self._send(request, wait, on_text)
            except ModelError as error:
                simpler = self._fitter.without_refused_setting(request, error)
                if simpler is None:
                    raise
                request = simpler
            else:
                return self._completion(response, request, calls_in)

    async def _send(self, request: Request, wait: Waiter, on_text: OnText | None) -> Any:
        """Send one HTTP request, and return LiteLLM's response."""
        litellm = _litellm()
        stream = StreamReader(litellm, on_text)
        connection = {**self._connection_settings(), "max_retries": 0}
        connection["timeout"] = _request_timeout(request.body.get("timeout") or self._timeout)
        try:
            arguments = {**self._settings, **self._fitter.fit(request), **connection}
            if on_text is None:
                response = await wait.either(
                    lambda: litellm.completion(**arguments), lambda: litellm.acompletion(**arguments)
                )
            else:
                response = await wait.either(lambda: stream.read(arguments), lambda: stream.aread(arguments))
        except Exception as error:
            failure = self._failure(error, stream.text_was_streamed)
        else:
            if response is not None and response.choices:
                return response
            failure = ModelError(f"{self._label} gave a reply with nothing in it.")
        raise failure  # Outside the handler, so that the provider's error, which may quote the key, is gone.

    def _completion(self, response: Any, request: Request, calls_in: CallsIn | None) -> Completion:
        choice = response.choices[0]
        if self._kind == "bedrock":
            _drop_bedrocks_own_calls(choice.message, request.tool_names)
        text, message = choice.message.content or "", choice.message.model_dump(exclude_none=True)
        calls = [
            RequestedCall(call.id or "", call.function.name or "", call.function.arguments or "")
            for call in choice.message.tool_calls or ()
        ]
        if calls_in is not None and not calls:
            calls = calls_in(text)
        reply = Reply(
            text=text,
            calls=[AskedCall(call.name, call.arguments, id=call.id) for call in calls],
            finish_reason=chat_finish_reason(choice),
            provider_data=self._fitter.provider_data(message),
            **_token_counts(getattr(response, "usage", None)),
        )
        return Completion(text=text, calls=calls, message=message, _reply=reply)

    def _connection_settings(self) -> dict[str, Any]:
        key = self._api_key
        if key is None and self._api_base is not None:
            key = "unused" if self._missing_variables() else None  # A server of one's own may need none.
        elif key is None and (missing := self._missing_variables()):
            raise ModelError(f"{self._label} needs a key. Set {' or '.join(missing)}, or pass api_key=.")
        return {"model": self._model, "api_base": self._api_base, "api_key": key}

    def _missing_variables(self) -> list[str]:
        """The unset API key variables. Cloud providers' other ways to sign in are not checked."""
        litellm = _litellm()
        if litellm.api_key or getattr(litellm, f"{self._kind}_key", None):
            return []
        missing = litellm.validate_environment(self._model)["missing_keys"]
        usual = f"{self._kind.upper()}_API_KEY"
        if not os.environ.get(usual, "unset").strip():
            missing = [usual]  # LiteLLM takes a blank variable for a key.
        return missing if all(name.endswith("_API_KEY") for name in missing) else []

    def _failure(self, error: Exception, text_was_streamed: bool) -> ModelError:
        text = masker(self._secrets())(str(error).partition("\nTraceback")[0])
        failure = ModelError(f"{self._label}: {text[:1000]}")
        # Text that has reached the user cannot be taken back by a retry.
        failure.status_code = None if text_was_streamed else getattr(error, "status_code", None)
        failure.retry_after = retry_after(error)
        failure.is_quota_spent = is_quota_spent(error)
        failure.spoke = text_was_streamed
        return failure

    def _secrets(self) -> list[str | None]:
        headers = {**(self._settings.get("headers") or {}), **(self._settings.get("extra_headers") or {})}
        named = [str(v) for name, v in {**self._settings, **headers}.items() if _SECRET_NAME.search(name)]
        return [*named, self._api_key, _litellm().api_key, urlsplit(self._api_base or "").password]


def _request_timeout(seconds: float) -> float:
    """A request's time-out, cut to the run's.

    A little past the deadline, so that the run ends as timed out, and not as a model's failure.
    """
    check_cancelled()
    left = time_left()
    return seconds if left is None else min(seconds, left + 0.1)


def _drop_bedrocks_own_calls(message: Any, offered: list[str]) -> None:
    """Remove calls of Bedrock's system tools, such as `nova_grounding`. LiteLLM gives them as ours to run."""
    message.tool_calls = [
        call
        for call in message.tool_calls or ()
        if call.function.name in offered or not str(call.function.name).startswith("nova_")
    ] or None


def _token_counts(usage: Any) -> dict[str, Any]:
    """The fields of a `Reply` for LiteLLM's usage, whose totals hold the cached and reasoning tokens too."""
    sent, received = (getattr(usage, f"{part}_tokens_details", None) for part in ("prompt", "completion"))
    return {
        "input_tokens": getattr(usage, "prompt_tokens", None),
        "output_tokens": getattr(usage, "completion_tokens", None),
        "cached_tokens": getattr(sent, "cached_tokens", None) or 0,
        "cache_write_tokens": field_of(sent, "cache_write_tokens", "cache_creation_tokens") or 0,
        "reasoning_tokens": getattr(received, "reasoning_tokens", None) or 0,
    }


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
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    # LiteLLM's own types draw this warning from Pydantic, in the middle of a call.
    warnings.filterwarnings("ignore", r"Items? .* on TypedDict class .* `ReadOnly`", UserWarning)
    try:
        import litellm
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("litellm", error) from error
    import portact.models.clients  # noqa: F401  It keeps forked processes from sharing LiteLLM's connections.

    litellm.suppress_debug_info = True  # Otherwise each failure prints to stdout.
    if "LITELLM_LOG" not in os.environ and not (log := logging.getLogger("LiteLLM")).level:
        log.setLevel(logging.ERROR)  # It has a handler of its own, and warns at each new event loop.
    return litellm
