"""What a scripted model is asked, and what it answers. A script is the same for every framework."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, get_args

from portact.testing.protocols import BY_NAME
from portact.testing.protocols.base import Ending, signature_of
from portact.testing.protocols.openai_responses import input_items
from portact.types.tool_results import FILES_OF_CALL

# The label of a tool's files, which travel in a user's message although the user did not send them.
_FILES_LABEL = re.compile(rf"\n?^{re.escape(FILES_OF_CALL)}.*:$", re.MULTILINE)
_OBSERVATION = re.compile(r"^(?:Observation:\n|Call id: \S+\n(?=Error:\n)|(?=Error:\n))", re.MULTILINE)
# What smolagents and CrewAI put around the query.
_BEFORE_QUERY, _AFTER_QUERY = re.compile("New task:\n|Current Task: "), "Provide your complete response:"
# `ReActAgent` advises a model in a user's message, which starts no new query.
_ADVICE = re.compile(
    r"Call [\w -]+ now, (?:if it can find that value|with the value that you found|as you said)\."
)
_TEXT_PROTOCOL = 'Start every reply with "Thought:".'
_PRINTED = re.compile(r"Execution logs:\n(.*?)\n?Last output from code snippet:\n.*", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One reply. `say`, `call` and `calls` make the usual ones, and `dataclasses.replace` varies them.

    Attributes:
        calls: Each call's name and arguments. Arguments given as text are sent as they are.
        verbatim: Send `text` as it is, even to an agent that takes its answer through a tool or code.
        caught: In code, catch and print each call's exception, so that the calls after it still run.
        call_id: One id for every call, instead of distinct ones.
        thinking: What the model thinks first. It is sent with a signature.
        web_search: The query of a search that the provider runs itself, before the reply.
        ending: A bad ending, which each protocol words in its own way: `cut_off` at the token limit,
            `filtered`, `refused` (`text` is the refusal), `failed`, `interrupted` by an error in mid-stream,
            or `unfinished`, a stream that closes cleanly with no final event.
        finish_reason: The protocol's own word for the ending, sent as it is.
        usage: All the input and output tokens, or `None` to report none.
        cached_tokens: How many of the input tokens were read from the cache.
        cache_write_tokens: How many of the input tokens were written to the cache.
        reasoning_tokens: How many of the output tokens were spent on thinking.
        status: Any other than 200 is an HTTP error, with `text` for its message.
        body: Sent in place of a well-formed completion. Bytes are sent as they are.
        delay: Seconds to wait first. `math.inf` hangs until the client or the server gives up.
        event_delay: Seconds to wait between the events of a stream.
        dropped: Close the connection half way through the body.
    """

    text: str | None = None
    calls: tuple[tuple[str, Any], ...] = ()
    verbatim: bool = False
    caught: bool = False
    call_id: str | None = None
    thinking: str | None = None
    web_search: str | None = None
    ending: Ending | None = None
    finish_reason: str | None = None
    usage: tuple[int, int] | None = (100, 10)
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    delay: float = 0.0
    event_delay: float = 0.0
    dropped: bool = False

    def __post_init__(self) -> None:
        if self.ending is not None and self.ending not in get_args(Ending):
            raise ValueError(
                f"{self.ending!r} is not an ending. Use one of {', '.join(get_args(Ending))}, "
                "or give a protocol's own word as finish_reason."
            )
        if self.usage is not None:
            sent, received = self.usage
            cached = self.cached_tokens + self.cache_write_tokens
            if cached > max(sent, 0) or self.reasoning_tokens > max(received, 0):
                raise ValueError(
                    f"Cached and reasoning tokens are part of usage, and exceed {self.usage}. Raise usage."
                )

    @property
    def signature(self) -> str | None:
        """The signature that is sent with `thinking`, and that the client should send back."""
        return None if self.thinking is None else signature_of(self.thinking)


@dataclass(frozen=True)
class Request:
    """One request that the model received. Its headers are not kept, as they hold the key.

    Attributes:
        body: The JSON as it was sent. The properties read alike in every protocol.
        path: The URL's path, without its query.
        earlier: The input items that `previous_response_id` stands for, in the Responses protocol.
    """

    body: dict[str, Any]
    protocol: str = "openai"
    path: str = ""
    earlier: tuple[dict[str, Any], ...] = field(default=(), repr=False)

    @property
    def model(self) -> str:
        """The name of the model that was asked for."""
        return BY_NAME[self.protocol].model(self.body, self.path)

    @property
    def streamed(self) -> bool:
        """Whether the client asked for a stream."""
        return BY_NAME[self.protocol].streams(self.body, self.path)

    @property
    def stop(self) -> list[str]:
        """The stop sequences."""
        stop = BY_NAME[self.protocol].stop(self.body) or []
        return [stop] if isinstance(stop, str) else list(stop)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation, in the Chat Completions form. A file's part stays in its protocol's form."""
        body = self.body
        if self.earlier:
            body = {**body, "input": [*self.earlier, *input_items(body)]}
        return BY_NAME[self.protocol].messages(body)

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """Each offered tool's definition, by name."""
        return {tool["name"]: tool for tool in BY_NAME[self.protocol].tools(self.body)}

    @property
    def text(self) -> str:
        """The text of every message."""
        return "\n".join(map(_text_of, self.messages))

    @property
    def query(self) -> str:
        """What the user said last."""
        return self._turn()[0]

    @property
    def results(self) -> list[str]:
        """The tool results since the query, as the model reads them. smolagents joins those of one turn."""
        return self._turn()[1]

    def _turn(self) -> tuple[str, list[str]]:
        query, results = "", list[str]()
        for message in _in_order_of_calls(self.messages):
            text = _text_of(message)
            if message["role"] == "tool":
                results.append(text)
            elif message["role"] == "user":
                asked, *observed = _OBSERVATION.split(_FILES_LABEL.sub("", text))
                if asked.strip() and not _ADVICE.fullmatch(asked.strip()):
                    query, results = _BEFORE_QUERY.split(asked)[-1].removesuffix(_AFTER_QUERY).strip(), []
                results += [_printed(observation) for observation in observed if observation]
        return query, results


Script = Callable[[Request], Reply]


def say(text: str) -> Reply:
    """A final answer, in whichever form the agent takes one."""
    return Reply(text=text)


def call(name: str, arguments: Mapping[str, Any] | str | None = None, /, **more: Any) -> Reply:
    """One tool call. Text is sent as the arguments as it is, however faulty."""
    return Reply(calls=((name, arguments if isinstance(arguments, str) else {**(arguments or {}), **more}),))


def calls(*replies: Reply) -> Reply:
    """Several `call`s in one turn."""
    return Reply(calls=tuple(each for reply in replies for each in reply.calls))


def turns(*replies: Reply | Script) -> Script:
    """A script with no state, which many runs can share: reply n follows n results, and the last repeats."""

    def script(request: Request) -> Reply:
        reply = replies[min(len(request.results), len(replies) - 1)]
        return reply if isinstance(reply, Reply) else reply(request)

    return script


def in_agents_format(reply: Reply, request: Request) -> tuple[str | None, list[tuple[str, str]]]:
    """The content and the tool calls that carry `reply` to the agent that sent `request`."""
    asked = [(name, a if isinstance(a, str) else json.dumps(a)) for name, a in reply.calls]
    if reply.verbatim or reply.ending == "refused":
        return reply.text, asked
    if "</code>" in request.stop or "<code>" in _text_of(request.messages[0]):
        lines = [f"print({name}(**{arguments!r}))" for name, arguments in reply.calls]
        if reply.caught:
            lines = [f"try:\n    {line}\nexcept Exception as error:\n    print(error)" for line in lines]
        return "<code>\n" + "\n".join(lines or [f"final_answer({reply.text!r})"]) + "\n</code>", []
    # `ReActAgent` sends no `stop` to a model that refuses one.
    is_text_protocol = request.stop == ["\nObservation:"] or _TEXT_PROTOCOL in _text_of(request.messages[0])
    if not request.tools and is_text_protocol:
        actions = [f"Action: {name}\nAction Input: {arguments}" for name, arguments in asked]
        return "\n".join(["Thought: I see.", *(actions or [f"Final Answer: {reply.text}"])]), []
    if not asked and "final_answer" in request.tools:
        return None, [("final_answer", json.dumps({"answer": reply.text}))]
    return reply.text, asked


def _in_order_of_calls(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The messages, with each turn's results in the order of its calls, and not as they came."""
    places: dict[Any, int] = {}
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        run = list(group)
        if are_results:
            run.sort(key=lambda result: places.get(result.get("tool_call_id"), len(places)))
        else:
            places = {call.get("id"): place for place, call in enumerate(run[-1].get("tool_calls") or ())}
        yield from run


def _printed(observation: str) -> str:
    """What a `CodeAgent`'s code printed. Any other observation is left as it is."""
    logs = _PRINTED.fullmatch(observation)
    return logs[1] if logs else observation


def _text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
