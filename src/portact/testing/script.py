"""What a scripted model is asked, and what it answers. A script is the same for every framework."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from portact.models.conversation import FILES_OF_CALL

# The label of a tool's files, which travel in a user's message although the user did not send them.
_FILES_LABEL = re.compile(rf"\n?^{re.escape(FILES_OF_CALL)}.*:$", re.MULTILINE)
_OBSERVATION = re.compile(r"^(?:Observation:\n|Call id: \S+\n(?=Error:\n)|(?=Error:\n))", re.MULTILINE)
# What smolagents and CrewAI put around the query.
_BEFORE_QUERY, _AFTER_QUERY = re.compile("New task:\n|Current Task: "), "Provide your complete response:"
_PRINTED = re.compile(r"Execution logs:\n(.*?)\n?Last output from code snippet:\n.*", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One reply. `say`, `call` and `calls` make the usual ones, and `dataclasses.replace` varies them.

    Attributes:
        calls: Each call's name and arguments. Arguments given as text are sent as they are.
        verbatim: Send `text` as it is, even to an agent that takes its answer through a tool or code.
        caught: In code, catch and print each call's exception, so that the calls after it still run.
        call_id: One id for every call, instead of distinct ones.
        usage: Input and output tokens, or `None` to report none.
        status: Any other than 200 is an HTTP error, with `text` for its message.
        body: Sent in place of a well-formed completion.
        delay: Seconds to wait first. `math.inf` hangs until the client or the server gives up.
        dropped: Close the connection half way through the body.
    """

    text: str | None = None
    calls: tuple[tuple[str, Any], ...] = ()
    verbatim: bool = False
    caught: bool = False
    call_id: str | None = None
    finish_reason: str | None = None
    usage: tuple[int, int] | None = (100, 10)
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    delay: float = 0.0
    dropped: bool = False


@dataclass(frozen=True)
class Request:
    """One request that the model received. Its headers are not kept, as they hold the key."""

    body: dict[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation, as the client sent it."""
        return list(self.body.get("messages", ()))

    @property
    def tools(self) -> dict[str, dict[str, Any]]:
        """Each offered tool's definition, by name."""
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools") or ()}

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
                if asked.strip():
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
    if reply.verbatim:
        return reply.text, asked
    if "</code>" in (request.body.get("stop") or ()) or "<code>" in _text_of(request.messages[0]):
        lines = [f"print({name}(**{arguments!r}))" for name, arguments in reply.calls]
        if reply.caught:
            lines = [f"try:\n    {line}\nexcept Exception as error:\n    print(error)" for line in lines]
        return "<code>\n" + "\n".join(lines or [f"final_answer({reply.text!r})"]) + "\n</code>", []
    if not request.tools and request.body.get("stop") == ["\nObservation:"]:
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
