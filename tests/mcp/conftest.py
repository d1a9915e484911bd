import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.importing.conftest import model  # noqa: F401
from tests.mcp.servers import HERE, PORTACT


@pytest.fixture(scope="module")
def serve():
    """Starts `portact serve --http` on a free port of loopback, and gives its process and its URL."""
    with ExitStack() as stack:

        def start(**environment):
            command = [PORTACT, "serve", "shop:toolkit", "--http", "--port", "0"]
            process = subprocess.Popen(
                command, cwd=HERE, env=os.environ | environment, stderr=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            line = next((line for line in process.stderr if not line.startswith("Noise")), "")
            assert line.startswith("Serving at http://127.0.0.1:"), line
            return process, line.split()[-1]

        yield start


@pytest.fixture(scope="session")
def peers(unavailable):
    folder = Path(__file__).parents[2] / ".peers"
    if not (folder / "time" / "bin" / "mcp-server-time").exists():
        unavailable("run .ci/mcp-peers to install other people's MCP clients and servers")
    return folder
