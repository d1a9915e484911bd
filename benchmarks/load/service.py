"""An app under uvicorn, with several workers."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_STARTED = "Application startup complete"
_STARTUP_SECONDS = 180


@dataclass
class Service:
    url: str
    group: int
    log: Path

    def megabytes(self):
        """The resident memory of the supervisor and all its workers."""
        rows = subprocess.check_output(["ps", "-A", "-o", "pgid=,rss="], text=True).splitlines()
        return sum(int(size) for group, size in map(str.split, rows) if int(group) == self.group) / 1024

    def crashes(self):
        """A stream has sent its status before it can fail, so a server's errors show only in its log."""
        log = self.log.read_text(errors="replace")
        return log.count("Exception in ASGI application") + log.count("] died")


@contextmanager
def serve(app, *, workers, model, redis, timeout):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "--factory", app, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", str(workers), "--no-access-log", "--timeout-worker-healthcheck", "60"]
    settings = {
        "OPENAI_BASE_URL": model.base_url,
        "OPENAI_API_KEY": model.api_key,
        "CHAT_FRAMEWORK": "pydantic_ai",
        "CHAT_MODEL": model.model,
        "CHAT_TIMEOUT": str(timeout),
        "CHAT_REDIS_URL": redis.url,
        "PYDANTIC_DISABLE_PLUGINS": "1",
    }
    with tempfile.NamedTemporaryFile() as log:
        root, env = Path(__file__).parents[2], os.environ | settings
        process = subprocess.Popen(command, cwd=root, env=env, stdout=log, stderr=log, process_group=0)
        try:
            _await_startup(process, Path(log.name), workers)
            yield Service(f"http://127.0.0.1:{port}", process.pid, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # An unguarded worker would wait on a hung model.
            process.wait()


def _await_startup(process, log, workers):
    give_up = time.monotonic() + _STARTUP_SECONDS
    while (text := log.read_text(errors="replace")).count(_STARTED) < workers:
        if process.poll() is not None or "Traceback" in text or time.monotonic() > give_up:
            raise RuntimeError(f"The service did not start:\n{text[-3000:]}")
        time.sleep(0.1)
