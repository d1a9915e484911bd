"""Making an SDK client for each server that is given to `Toolkit.from_mcp`."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TextIO, cast
from urllib.parse import urlsplit

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from portact import DefinitionError
from portact_adapters.mcp.failures import note_status

# The SDK's own limit, 1 MiB, is less than a screenshot.
MAX_EVENT_SIZE = 64 * 2**20


class _Remote(BaseModel):
    """An entry of `mcpServers` that has a URL."""

    url: str = Field(validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    kind: str = Field("http", validation_alias=AliasChoices("type", "transport"))


def clients(server: Any) -> dict[str, Client]:
    """A client for each server, by a name that is fit for messages: no path, query, argument or password."""
    if not isinstance(server, Mapping):
        return {_name(server): server if isinstance(server, Client) else Client(_transport(server))}
    entries = server.get("mcpServers")
    if not isinstance(entries, Mapping) or not all(isinstance(each, Mapping) for each in entries.values()):
        raise DefinitionError(
            'Write the configuration as {"mcpServers": {"name": {"command" or "url": ...}}}.'
        )
    return {name: Client(_configured(name, e)) for name, e in entries.items() if not e.get("disabled")}


def _name(server: Any) -> str:
    if isinstance(server, Client):
        return _name(server.server)
    if isinstance(server, str):
        return urlsplit(server).netloc.rpartition("@")[2]
    if isinstance(server, StdioServerParameters):
        return server.command
    return str(getattr(server, "name", "server"))


def _configured(name: str, entry: Mapping[str, Any]) -> Any:
    try:
        if "command" in entry:
            return _transport(StdioServerParameters.model_validate(entry))
        remote = _Remote.model_validate(entry)
    except ValidationError as error:  # Its own message would quote the values, keys among them.
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise DefinitionError(
            f"The MCP server {name!r} needs a command with args and env, or a url with headers. {faults}."
        ) from None
    if remote.kind == "sse":
        return sse_client(_checked(remote.url), remote.headers, max_sse_event_size=MAX_EVENT_SIZE)
    return _http(_checked(remote.url), remote.headers)


def _transport(server: Any) -> Any:
    if isinstance(server, str):
        return _http(_checked(server), {})
    if isinstance(server, StdioServerParameters):
        # In a notebook `sys.stderr` is no file, so a child cannot inherit it.
        return stdio_client(server, cast(TextIO, sys.__stderr__))
    if isinstance(server, Server | MCPServer | AbstractAsyncContextManager):
        return server
    raise DefinitionError(
        f"A {type(server).__name__} is no MCP server. Give a URL, StdioServerParameters, a server, "
        "a transport or a Client of the official SDK, or an mcpServers configuration."
    )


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
