"""`LLM`: any provider's model, through LiteLLM, inside the limits of the run that uses it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from portact.amounts import check_amount
from portact.calls.arguments.bounded import bounded_validator
from portact.concurrency.cancel_scope import check_cancelled
from portact.concurrency.patterns import PatternTimeout, shared_time_limit
from portact.concurrency.retrying import is_transient, retrying
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import DefinitionError, ModelError
from portact.log import logger
from portact.models.fitting import ReplySchema, Request
from portact.models.provider import CallsIn, Completion, Provider, check_settings
from portact.models.streams import OnText
from portact.models.wire import install_hooks
from portact.run.exchanges import logged_exchanges, own_exchanges
from portact.run.run import Run, active_run
from portact.run.usage import load_prices, measure
from portact.schema.payload import decode
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.tools.action import BaseAction
from portact.types.messages import EXTRA_KEY, Message
from portact.types.replies import Reply
from portact.types.tool_results import with_tool_media_shown

T = TypeVar("T")

Messages = str | Sequence[Mapping[str, Any] | Message]
Tools = Iterable[BaseAction | Mapping[str, Any]]


class CutOffReply(ModelError):
    """A structured reply was cut off, and asking again gave no valid one."""


class LLM:
    """A client for one model. Making one imports LiteLLM, which takes seconds, so do it before a run.

    Args:
        model: A LiteLLM name, such as `"mistral/mistral-medium-latest"`. With `api_base`, a name with
            no provider is taken to be served in OpenAI's protocol.
        api_key: By default, the provider's environment variable.
        fallbacks: Names or `LLM`s to try in order when this model fails.
        retries: How many more tries follow a rate limit, a server error or a lost connection.
        timeout: Seconds for each try, and never more than the run has left.
        settings: Sent with every request, such as `temperature`.
    """

    def __init__(
        self,
        model: str,
        *,
        api_base: str | None = None,
        api_key: str | None = None,
        fallbacks: Sequence[str | LLM] = (),
        retries: int = 2,
        timeout: float = 600,
        **settings: Any,
    ) -> None:
        check_amount("retries", -1 if retries is None else retries, whole=True, least=0)
        check_amount("timeout", timeout or 0)
        if isinstance(fallbacks, str | LLM):
            raise DefinitionError("fallbacks is a list. Write fallbacks=[...].")
        self.model = model
        self._retries = retries
        self._provider = provider = Provider(model, api_base, api_key, timeout, settings)
        others = [
            other if isinstance(other, LLM) else LLM(other, retries=retries, **provider.settings_for(other))
            for other in fallbacks
        ]
        self._fallbacks: list[LLM] = list(
            dict.fromkeys(llm for other in others for llm in (other, *other._fallbacks))
        )
        load_prices()

    def complete(self, messages: Messages, *, tools: Tools = (), **settings: Any) -> Completion:
        """One reply to a text or to Chat Completions messages. Raises `ModelError`."""
        return complete(self._complete(messages, BLOCKING, tools=tools, **settings))

    async def acomplete(self, messages: Messages, *, tools: Tools = (), **settings: Any) -> Completion:
        """`complete`, for async callers."""
        return await self._complete(messages, AWAITING, tools=tools, **settings)

    def structured(self, messages: Messages, output_type: type[T], **settings: Any) -> T:
        """A reply as any type that Pydantic can validate. An invalid one is asked for once more."""
        return complete(self._structured(messages, *typed_output(output_type), BLOCKING, **settings))

    async def astructured(self, messages: Messages, output_type: type[T], **settings: Any) -> T:
        """`structured`, for async callers."""
        return await self._structured(messages, *typed_output(output_type), AWAITING, **settings)

    def __repr__(self) -> str:
        return f"LLM({self.model!r})"

    async def _complete(
        self,
        messages: Messages,
        wait: Waiter,
        *,
        tools: Tools = (),
        stream_text: bool | Callable[[str], str] = False,
        calls_in: CallsIn | None = None,
        reply_schema: ReplySchema | None = None,
        stop_hint: Sequence[str] = (),
        **settings: Any,
    ) -> Completion:
        """Make one request, as a step of the run in progress if there is one.

        Args:
            stream_text: The text may be the answer, so it is streamed to the run's listeners. A function
                picks the part of each piece that is for the user.
            calls_in: Finds the calls that a reply wrote as text, so that the run's limits see them.
            reply_schema: The JSON that the reply must be.
            stop_hint: Texts at which the model should stop, if it takes `stop`.
        """
        check_settings(settings)
        install_hooks()  # A run has done so, but perhaps before LiteLLM was imported.
        request = Request(_as_messages(messages), list(tools), settings, reply_schema, stop_hint)
        if (run := active_run()) is None:
            return await self._complete_outside_run(request, wait, calls_in)
        check_cancelled()
        reply_key = _saved_reply_key(run, request.body)
        if reply_key is not None and run.journal is not None:
            text = run.journal.recall(reply_key)
            if text is not None:
                message = {"role": "assistant", "content": text}
                return Completion(text=text, calls=[], message=message, _reply=Reply(text=text))
        with run.model_request(self.model, request.body, tools=request.tool_names) as report:
            try:
                on_text = _text_listener(run, stream_text)
                report.step.model, completion = await self._first_to_reply(request, wait, on_text, calls_in)
            except Exception:
                check_cancelled()  # A request that the deadline cut short is no failure of the model.
                raise
            report.reply(completion._reply)
        completion.usage = report.step.usage
        if (
            reply_key is not None
            and run.journal is not None
            and not (completion.calls or completion.truncated)
        ):
            run.journal.remember(reply_key, completion.text)
        return completion

    async def _complete_outside_run(
        self, request: Request, wait: Waiter, calls_in: CallsIn | None
    ) -> Completion:
        """LiteLLM loses some endings and counts, so they are read from the HTTP reply, as a run would."""
        with logged_exchanges() as log:
            model, completion = await self._first_to_reply(request, wait, None, calls_in)
        log.correct(completion._reply)
        completion.usage = measure(model, request.body, completion._reply, None, is_guess=log.lacks_usage)
        return completion

    async def _structured(
        self,
        messages: Messages,
        schema: Schema,
        read: Callable[[Any], T],
        wait: Waiter,
        *,
        is_in_prompt: bool = False,
        **settings: Any,
    ) -> T:
        """Ask for JSON that fits `schema`, and once more if the reply is invalid.

        Args:
            read: Turns the decoded JSON into the result, or raises `ValueError` with what is wrong.
            is_in_prompt: The messages already describe the JSON, so the schema is never added to them.
        """
        asked = _as_messages(messages)
        shape = None if "response_format" in settings else ReplySchema(schema, is_in_prompt)
        was_cut_off = False
        for _ in range(2):
            try:
                completion = await self._complete(asked, wait, reply_schema=shape, **settings)
            except ModelError as error:
                if not was_cut_off:
                    raise
                failure = CutOffReply(f"{self.model}'s reply was cut off, and asking again failed. {error}")
                vars(failure).update(vars(error))
                raise failure from None
            was_cut_off = completion.truncated
            fault = f"it was cut off ({completion._reply.finish_reason})"
            if not was_cut_off:  # What came before the cut may be valid, and yet not be all.
                try:
                    return read(_json_in(completion.text))
                except ValueError as error:
                    fault = describe_fault(error)
            wanted = "the corrected JSON." if is_in_prompt else f"JSON that fits: {json.dumps(schema)}"
            again = f"That reply is not valid: {fault}\nReply with only {wanted}"
            reply = {"role": "assistant", "content": completion.text or "(nothing)"}
            asked = [*asked, reply, {"role": "user", "content": again}]
        kind = CutOffReply if was_cut_off else ModelError
        raise kind(f"{self.model} twice gave a reply that is not valid: {fault}")

    async def _first_to_reply(
        self, request: Request, wait: Waiter, on_text: OnText | None, calls_in: CallsIn | None
    ) -> tuple[str, Completion]:
        """Try this model and then each fallback. Returns the name of the one that replied, and its reply."""
        failures: list[ModelError] = []
        models = [self, *self._fallbacks]
        for llm in models:
            # While a fallback is ready, waiting out a Retry-After would only spend the deadline.
            should_retry = is_transient if llm is models[-1] else _is_short_retry
            of_failed_models = len(own_exchanges())
            try:
                ask = partial(llm._provider.ask, request, wait, on_text, calls_in)
                completion = await retrying(ask, llm._retries, wait, should_retry)
            except ModelError as error:
                logger.warning("%s failed (%s)", llm.model, error.status_code or "no usable reply")
                failures.append(error)
                if error.spoke:
                    break
            else:
                del own_exchanges()[:of_failed_models]  # Their endings say nothing of this reply.
                return llm.model, completion
        if len(failures) > 1:
            summary = ModelError("Every model failed:\n" + "\n".join(f"- {each}" for each in failures))
            vars(summary).update(vars(failures[-1]))
            raise summary
        raise failures[0]


class TypedOutput(NamedTuple, Generic[T]):
    """The shape of a structured answer.

    Attributes:
        schema: Its root is an object, as providers demand.
        read: Turns decoded JSON that fits the schema into the value, or raises `ValueError`.
    """

    schema: Schema
    read: Callable[[Any], T]


def typed_output(output_type: type[T]) -> TypedOutput[T]:
    """The shape of an answer of `output_type`. A type that is no object is wrapped in one."""
    adapter = TypeAdapter(output_type)
    schema = adapter.json_schema()
    validator = bounded_validator(adapter) or adapter.validator

    def read(value: Any) -> T:
        try:
            with shared_time_limit():
                answer: T = validator.validate_json(json.dumps(value))
        except PatternTimeout as error:
            raise ValueError(str(error)) from None
        return answer

    if schema.get("type") == "object":
        return TypedOutput(schema, read)
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    wrapper = {"type": "object", "properties": {"value": schema}, "required": ["value"], **shared}

    def read_wrapped(found: Any) -> T:
        return read(found["value"] if isinstance(found, dict) and "value" in found else found)

    return TypedOutput(wrapper, read_wrapped)


def describe_fault(error: ValueError) -> str:
    """What is wrong with a value, in one line for a model or a user."""
    if not isinstance(error, ValidationError):
        return str(error)
    faults = error.errors(include_url=False)[:20]
    return "; ".join(f"{'.'.join(map(str, f['loc'])) or 'the value'}: {f['msg']}" for f in faults)


def _json_in(text: str) -> Any:
    """Parse the JSON in a reply. A model that ignores the schema may put reasoning or prose around it."""
    try:
        return decode(text)
    except ValueError:
        text = text.rpartition("</think>")[2].strip()
    start, end = text.find("{"), text.rfind("}")
    return decode(text[start : end + 1] if 0 <= start < end and not text.startswith("[") else text)


def _is_short_retry(outcome: object) -> bool:
    return is_transient(outcome) and getattr(outcome, "retry_after", 0) <= 1


def _saved_reply_key(run: Run, request: dict[str, Any]) -> str | None:
    """The name under which a saved request keeps the reply, if the code that asks will start again.

    That code must then get the same route or plan, or it would ask for other side effects.
    """
    if run.journal is None or run.can_continue:
        return None
    return f"reply:{run.path}:{sha256(render(request).encode()).hexdigest()[:24]}"


def _text_listener(run: Run, stream_text: bool | Callable[[str], str]) -> OnText | None:
    if not stream_text or not run.streaming:
        return None
    if callable(stream_text):
        return lambda piece: run.on_text(stream_text(piece))
    return run.on_text


def _as_messages(messages: Messages) -> list[dict[str, Any]]:
    """Chat Completions messages. What only one provider may be sent is still under `EXTRA_KEY`."""
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if not messages or not all(isinstance(message, Mapping | Message) for message in messages):
        raise DefinitionError('messages is a text, or a list such as [{"role": "user", "content": "Hi"}].')
    if not any(isinstance(each, Message) or EXTRA_KEY in each for each in messages):
        return [dict(each) for each in messages if isinstance(each, Mapping)]
    typed = [each if isinstance(each, Message) else Message.from_dict(each) for each in messages]
    return [
        {**each.to_dict(), EXTRA_KEY: {"provider_data": each.provider_data}}
        for each in with_tool_media_shown(typed)
    ]
