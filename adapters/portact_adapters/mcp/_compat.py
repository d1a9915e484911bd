"""The private details of FastMCP that this adapter uses. It uses none of the official SDK."""

from __future__ import annotations

import sys
from typing import Any

from portact.adapter import PrivateDetails

_FASTMCP = PrivateDetails("fastmcp", "4.2")


def unwrap_fastmcp(server: Any) -> Any:
    """The SDK's `Server` inside a FastMCP server. Anything else is returned as it is."""
    module = sys.modules.get("fastmcp.server.server")  # Whoever has such a server has imported it.
    if module is None or not isinstance(server, module.FastMCP):
        return server
    return _FASTMCP.get(server, "_mcp_server", needed_for="calling a server object")
