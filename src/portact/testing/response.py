"""A scripted reply as the HTTP response that the request's protocol asks for."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from portact.testing.protocols import BY_NAME
from portact.testing.protocols.base import Call, Completion, Tokens
from portact.testing.script import Reply, Request, in_agents_format

_INTERRUPTED = "The server had an error while it was replying."
_JSON = {"Content-Type": "application/json"}


class Response(NamedTuple):
    """An HTTP response.

    Attributes:
        payload: The body, or a list of the events of a stream.
        whole: The body as data, and as it would be if it were not streamed.
    """

    status: int
    headers: dict[str, str]
    payload: bytes | list[bytes]
    whole: Any = None


def response_to(request: Request, reply: Reply) -> Response:
    """The response that carries `reply` to the client that sent `request`."""
    protocol = BY_NAME[request.protocol]
    if isinstance(reply.body, bytes):
        content_type = protocol.stream_type if request.streamed else _JSON["Content-Type"]
        return Response(reply.status, {"Content-Type": content_type}, reply.body)
    if reply.status != 200:
        return _error(request, reply.status, reply.body or protocol.error(reply.status, reply.text))
    if reply.ending == "interrupted" and not request.streamed:
        return _error(request, 500, protocol.error(500, _INTERRUPTED))

    whole, arguments = reply.body, []
    if whole is None:
        completion = _completion(request, reply)
        whole, arguments = protocol.whole(completion), [call.arguments for call in completion.calls]
    if not request.streamed or not isinstance(whole, dict):
        return Response(200, _JSON, json.dumps(whole).encode(), whole)

    events, final = protocol.stream(whole, arguments, request.body)
    finished = reply.ending not in ("interrupted", "unfinished")
    if finished:
        events += final
    elif reply.ending == "interrupted":
        events.append(protocol.error_event(_INTERRUPTED))
    payload = protocol.encode(events, finished=finished)
    return Response(200, {"Content-Type": protocol.stream_type}, payload, whole)


def _error(request: Request, status: int, body: Any) -> Response:
    headers = {**_JSON, **BY_NAME[request.protocol].error_headers(status)}
    return Response(status, headers, json.dumps(body).encode())


def _completion(request: Request, reply: Reply) -> Completion:
    text, asked = in_agents_format(reply, request)
    tokens = None
    if reply.usage is not None:
        tokens = Tokens(*reply.usage, reply.cached_tokens, reply.cache_write_tokens, reply.reasoning_tokens)
    return Completion(
        model=request.model,
        text=text,
        calls=[Call(reply.call_id, name, arguments) for name, arguments in asked],
        thinking=reply.thinking,
        web_search=reply.web_search,
        ending=reply.ending,
        finish_reason=reply.finish_reason,
        tokens=tokens,
    )
