"""Fitting a request to the model that gets it. That may be a fallback, or come after another in one run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from portact.errors import ModelError
from portact.schema.providers import find_profile
from portact.schema.walk import Schema, without
from portact.tools.action import BaseAction
from portact.tools.sdks.reply import as_json, field
from portact.types.messages import EXTRA_KEY, Message
from portact.types.tool_results import NO_OUTPUT

Json = dict[str, Any]

# A model keeps its rules at any host and behind any gateway, so its name decides the profile first.
_PROFILE_BY_NAME = {
    "anthropic": re.compile("claude"),
    "gemini": re.compile("gemini"),
    "mistral": re.compile("mistral|ministral|magistral|mixtral|pixtral|codestral|devstral"),
    "amazon": re.compile(r"amazon[./]nova"),
    "llama": re.compile("(?<!o)llama"),
    "qwen": re.compile("qwen"),
    "openai": re.compile(r"(?:^|/)(?:gpt-\d|o\d)"),
}
_PROFILE_BY_HOST = {
    "anthropic": "anthropic",
    "azure": "openai",
    "bedrock": "bedrock",
    "codestral": "mistral",
    "gemini": "gemini",
    "mistral": "mistral",
    "openai": "openai",
}

# Other providers get ids as they are, since some keep a signature or the tool's name in them.
_LEGAL_CALL_IDS = {
    "mistral": re.compile("[A-Za-z0-9]{9}"),
    "openai": re.compile(".{1,40}"),
    "anthropic": re.compile("[A-Za-z0-9_-]{1,64}"),
    "bedrock": re.compile("[A-Za-z0-9_.:-]{1,64}"),
}

_NAMES_STOP = re.compile(r"\bstop(?:_?sequences?)?\b", re.IGNORECASE)
_NAMES_SCHEMA = re.compile("response.?format|output.?(?:format|config)|schema|grammar", re.IGNORECASE)

_TAG = "llm"
_MESSAGE_FIELDS = ("role", "content", "tool_calls")
_CALL_FIELDS = ("id", "type", "function", "index")


class ReplySchema(NamedTuple):
    """The JSON that a reply must be.

    Attributes:
        is_in_prompt: The messages already describe it.
        was_refused: The provider would not take it as a setting.
    """

    schema: Schema
    is_in_prompt: bool = False
    was_refused: bool = False


@dataclass(frozen=True)
class Request:
    """What a model is asked, before it is known which model."""

    messages: list[Json]
    tools: Sequence[BaseAction | Mapping[str, Any]]
    settings: Mapping[str, Any]
    reply_schema: ReplySchema | None = None
    stop_hint: Sequence[str] = ()

    @cached_property
    def body(self) -> Json:
        """The request in the Chat Completions form, with no provider's rules applied."""
        body: Json = {"messages": [without(message, EXTRA_KEY) for message in self.messages]}
        if self.reply_schema is not None:
            body["response_format"] = _response_format(self.reply_schema.schema)
        if self.stop_hint:
            body["stop"] = list(self.stop_hint)
        body |= self.settings
        if self.tools:
            body["tools"] = [
                tool.as_openai_tool() if isinstance(tool, BaseAction) else tool for tool in self.tools
            ]
        return body

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools that are offered."""
        return [tool.get("function", tool).get("name", "") for tool in self.body.get("tools", ())]


class Fitter:
    """Restates requests in the form that one model accepts.

    Args:
        model: The name that LiteLLM is given.
        host: LiteLLM's name for the provider that serves it.
    """

    def __init__(self, model: str, host: str, *, has_own_endpoint: bool) -> None:
        self._profile = _profile_name(model, host, has_own_endpoint)
        self._provider = self._profile or host
        self._takes_stop = True
        self._legal_id = _LEGAL_CALL_IDS.get(self._provider) or _LEGAL_CALL_IDS.get(host)
        self._reply_profile = find_profile(_reply_profile_name(self._profile, host))

    def fit(self, request: Request) -> Json:
        """The keywords for LiteLLM."""
        body = {**request.body, "messages": [self._fit_message(message) for message in request.messages]}
        if request.tools and find_profile(self._profile).changes_tools:
            body["tools"] = [
                tool.as_openai_tool(provider=self._profile) if isinstance(tool, BaseAction) else tool
                for tool in request.tools
            ]
        if request.stop_hint and not self._takes_stop:
            del body["stop"]
        if (wanted := request.reply_schema) is not None:
            del body["response_format"]
            schema = None if wanted.was_refused else self._reply_profile.adapt_reply(wanted.schema)
            if schema is not None:
                body["response_format"] = _response_format(schema)
            elif not wanted.is_in_prompt:
                body["messages"] = _with_schema_in_prompt(body["messages"], wanted.schema)
        return body

    def without_refused_setting(self, request: Request, error: ModelError) -> Request | None:
        """`request` without the setting that `error` refuses, or `None` if it names none that can go."""
        if error.status_code not in (400, 422):
            return None
        if request.stop_hint and _NAMES_STOP.search(str(error)):
            self._takes_stop = False
            return replace(request, stop_hint=())
        wanted = request.reply_schema
        if wanted is not None and not wanted.was_refused and _NAMES_SCHEMA.search(str(error)):
            return replace(request, reply_schema=wanted._replace(was_refused=True))
        return None

    def provider_data(self, message: Json) -> Json | None:
        """What only this provider may be sent back of its `message`, such as a thinking signature."""
        fields = _own_fields(message, _MESSAGE_FIELDS)
        calls = [_own_fields(call, _CALL_FIELDS) for call in message.get("tool_calls", ())]
        if not fields and not any(calls):
            return None
        return {_TAG: {"provider": self._provider, "fields": fields, "calls": calls}}

    def _fit_message(self, message: Json) -> Json:
        message = self._with_own_data_only(message)
        if message.get("role") == "tool":
            result = Message("tool", message.get("content"))
            if not result.text.strip() and not result.attachments:
                message["content"] = NO_OUTPUT
        if "tool_call_id" in message:
            message["tool_call_id"] = self._call_id(message["tool_call_id"])
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [self._fit_call(call) for call in calls]
        return message

    def _with_own_data_only(self, stored: Json) -> Json:
        """A copy of a message, with its provider's data if that is this provider, and else with none."""
        message = without(stored, EXTRA_KEY)
        data = stored.get(EXTRA_KEY, {}).get("provider_data")
        if not isinstance(data, dict) or _TAG not in data:  # Another framework's means nothing to LiteLLM.
            return message
        provider, fields, of_calls = (data[_TAG][name] for name in ("provider", "fields", "calls"))
        calls = message.get("tool_calls", [])
        if provider != self._provider:
            message = _only(message, _MESSAGE_FIELDS)
            calls = [_only(call, _CALL_FIELDS) for call in calls]
        else:
            message = {**fields, **message}
            if len(of_calls) == len(calls):
                calls = [{**own, **call} for own, call in zip(of_calls, calls, strict=True)]
        return {**message, "tool_calls": calls} if calls else message

    def _fit_call(self, call: Any) -> Any:
        given = field(call, "id")
        legal = self._call_id(given)
        return call if legal == given else {**as_json(call), "id": legal}

    def _call_id(self, given: Any) -> Any:
        """An id that the provider takes. It is the same in every request, so that prompt caches hold."""
        if self._legal_id is None or not isinstance(given, str) or self._legal_id.fullmatch(given):
            return given
        return sha256(given.encode(errors="replace")).hexdigest()[:9]


def _profile_name(model: str, host: str, has_own_endpoint: bool) -> str | None:
    """The profile for a model's tools. `None` if nothing is known of the model."""
    name = model.lower().removeprefix(f"{host}/")
    for profile, words in _PROFILE_BY_NAME.items():
        if words.search(name):
            return profile
    if host == "openai" and has_own_endpoint:  # Any server may speak its protocol.
        return None
    return _PROFILE_BY_HOST.get(host)


def _reply_profile_name(profile: str | None, host: str) -> str | None:
    if host == "bedrock" and profile != "anthropic":  # It enforces a reply's schema for every model.
        return "bedrock"
    if profile == "gemini":  # A reply's schema is JSON Schema, although a tool's is OpenAPI.
        return "gemini_json_schema"
    return profile


def _response_format(schema: Schema) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": False}}


def _with_schema_in_prompt(messages: list[Json], schema: Schema) -> list[Json]:
    """`messages` with a request for the JSON in the system prompt. Many models take only one of those."""
    request = f"Reply with only JSON that fits: {json.dumps(schema)}"
    first, *rest = messages
    if first.get("role") != "system":
        return [{"role": "system", "content": request}, *messages]
    if isinstance(content := first.get("content"), list):
        return [{**first, "content": [*content, {"type": "text", "text": request}]}, *rest]
    return [{**first, "content": f"{content or ''}\n\n{request}".lstrip()}, *rest]


def _own_fields(fields: Json, standard: Sequence[str]) -> Json:
    """The fields besides the standard ones. LiteLLM adds some that hold nothing, and those are left out."""
    return {name: value for name, value in fields.items() if name not in standard and _has_content(value)}


def _has_content(value: Any) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)


def _only(fields: Json, names: Sequence[str]) -> Json:
    return {name: value for name, value in fields.items() if name in names}
