import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from mcp import StdioServerParameters, types

HERE = Path(__file__).parent
PORTACT = str(Path(sys.executable).with_name("portact"))
SHOP = StdioServerParameters(command=PORTACT, args=["serve", "shop:toolkit"], cwd=HERE)


def by_hand(*arguments):
    return StdioServerParameters(command=sys.executable, args=["-S", str(HERE / "by_hand.py"), *arguments])


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    try:  # A container may have nobody to reap an orphan.
        return not Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:  # It has just ended, or this system has no /proc.
        return not Path("/proc").is_dir()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def over_http(app):
    """Serves an ASGI app on a free port of loopback, and gives its URL."""
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", interface="asgi3"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            thread.join(10)


def answering(action, questions):
    async def callback(context, params):
        questions.append(params.message)
        return types.ElicitResult(action=action)

    return callback
