"""Reading what is given to `Toolkit.from_mcp`: how to make an SDK client for each server."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TextIO, cast
from urllib.parse import urlsplit

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from portact import DefinitionError
from portact_adapters.mcp._compat import unwrap_fastmcp
from portact_adapters.mcp.failures import note_status

# The SDK's own limit, 1 MiB, is less than a screenshot.
MAX_EVENT_SIZE = 64 * 2**20


class _Remote(BaseModel):
    """An entry of `mcpServers` that has a URL."""

    url: str = Field(validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    kind: str = Field("http", validation_alias=AliasChoices("type", "transport"))


class ServerSpec(NamedTuple):
    """How to reach one server.

    Attributes:
        name: A name that is fit for messages: no path, query, argument or password.
        new_client: Makes a client that is not yet open, for one session.
        can_reconnect: False for the user's own transport, which can be opened only once.
    """

    name: str
    new_client: Callable[[], Client]
    can_reconnect: bool = True


def read_servers(server: Any) -> list[ServerSpec]:
    """The one server that is given, or each server of an `mcpServers` configuration."""
    if not isinstance(server, Mapping):
        return [_single(unwrap_fastmcp(server))]
    entries = server.get("mcpServers")
    if not isinstance(entries, Mapping) or not all(isinstance(each, Mapping) for each in entries.values()):
        raise DefinitionError(
            'Write the configuration as {"mcpServers": {"name": {"command" or "url": ...}}}.'
        )
    enabled = {name: entry for name, entry in entries.items() if not entry.get("disabled")}
    return [ServerSpec(name, _configured(name, entry)) for name, entry in enabled.items()]


def _single(server: Any) -> ServerSpec:
    name = _name(server)
    if isinstance(server, str):
        return ServerSpec(name, _over_http(_checked(server), {}))
    if isinstance(server, StdioServerParameters):
        return ServerSpec(name, _over_stdio(server))
    if isinstance(server, FunctionType | MethodType | partial):
        return ServerSpec(name, lambda: _single(server()).new_client())
    if not isinstance(server, Client | Server | MCPServer | AbstractAsyncContextManager):
        raise DefinitionError(
            f"A {type(server).__name__} is no MCP server. Give a URL, StdioServerParameters, a FastMCP "
            "server, a server, a transport or a Client of the official SDK, or an mcpServers configuration."
        )
    client = server if isinstance(server, Client) else Client(server)
    if isinstance(client.server, str):  # Or else one failed request would end every call in flight.
        client = replace(client, keep_open_on_network_error=True)
    can_reconnect = isinstance(client.server, str | StdioServerParameters | Server | MCPServer)
    return ServerSpec(name, lambda: replace(client), can_reconnect)


def _name(server: Any) -> str:
    if isinstance(server, Client):
        return _name(server.server)
    if isinstance(server, str):
        return urlsplit(server).netloc.rpartition("@")[2]
    if isinstance(server, StdioServerParameters):
        return server.command
    return str(getattr(server, "name", "server"))


def _configured(name: str, entry: Mapping[str, Any]) -> Callable[[], Client]:
    try:
        if "command" in entry:
            return _over_stdio(StdioServerParameters.model_validate(entry))
        remote = _Remote.model_validate(entry)
    except ValidationError as error:  # Its own message would quote the values, keys among them.
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise DefinitionError(
            f"The MCP server {name!r} needs a command with args and env, or a url with headers. {faults}."
        ) from None
    url = _checked(remote.url)
    if remote.kind == "sse":
        return lambda: Client(sse_client(url, remote.headers, max_sse_event_size=MAX_EVENT_SIZE))
    return _over_http(url, remote.headers)


def _over_stdio(server: StdioServerParameters) -> Callable[[], Client]:
    # In a notebook `sys.stderr` is no file, so a child cannot inherit it.
    return lambda: Client(stdio_client(server, cast(TextIO, sys.__stderr__)))


def _over_http(url: str, headers: dict[str, str]) -> Callable[[], Client]:
    return lambda: Client(_http(url, headers))


def _checked(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise DefinitionError(
            "An MCP server's URL starts with http:// or https://. For a command, give StdioServerParameters."
        )
    return url


@asynccontextmanager
async def _http(url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
    async with (
        # No time-out here, as each call has its own.
        httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [note_status]}) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_EVENT_SIZE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
