"""`portact serve`: serve a toolkit over MCP."""

import os
import re
from typing import Annotated

from typer import Option

from portact import DefinitionError
from portact_adapters.mcp import MCPAdapter
from portact_cli.target import Source, load_toolkit, with_source

# Never an option: the command line is in the process list and in the shell's history.
_TOKEN = "PORTACT_MCP_TOKEN"


@with_source
def command(
    source: Source,
    http: Annotated[bool, Option("--http", help="Serve Streamable HTTP at /mcp instead of stdio.")] = False,
    host: Annotated[str | None, Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="0 for any.", show_default="8000")] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Serve beyond loopback with no token.")] = False,
) -> None:
    """Serve actions to MCP clients. Over HTTP, a bearer token is taken from PORTACT_MCP_TOKEN."""
    serving = MCPAdapter().module("serving")
    token = os.environ.pop(_TOKEN, None)  # So that no process that an action starts inherits it.
    if not http:
        if host is not None or port is not None or no_auth:
            raise DefinitionError("--host, --port and --no-auth are for HTTP. Add --http.")
        serving.over_stdio(load_toolkit(source, to_call=True).as_mcp_server())
        return
    host = "127.0.0.1" if host is None else host
    _check_access(host, token, may_be_open=no_auth or serving.is_loopback(host))
    serving.over_http(
        load_toolkit(source, to_call=True).as_mcp_server(), host, 8000 if port is None else port, token
    )


def _check_access(host: str, token: str | None, may_be_open: bool) -> None:
    if token is None and not may_be_open:
        raise DefinitionError(
            f"On {host!r}, other machines could call these tools. Put a bearer token in {_TOKEN}, "
            "or pass --no-auth if something else controls access."
        )
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise DefinitionError(f"{_TOKEN} is empty, or is not ASCII without spaces. Try openssl rand -hex 32.")
