"""The worker processes, and a record of each request that is sent to them."""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass
class Exchange:
    """A request and what became of it. `seconds` is `None` until its reply has come."""

    request: dict
    sent_at: float
    seconds: float | None = None
    status: str = "no reply"
    texts: list[str] = field(default_factory=list)
    token: str | None = None


class Worker:
    """One worker process. `on_reply` is called with each `Exchange` that it completes."""

    def __init__(self, settings, on_reply):
        self.ready = threading.Event()
        self.unanswered = {}
        self._on_reply, self._lock, self._is_killed = on_reply, threading.Lock(), False
        command = [sys.executable, "-m", "benchmarks.chaos.worker", *map(str, settings)]
        self._process = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, request):
        """Send a request, and return its `Exchange`. Returns `None` if the worker cannot take one."""
        with self._lock:
            if self._is_killed or not self.ready.is_set():
                return None
            exchange = self.unanswered[request["number"]] = Exchange(request, time.monotonic())
            with suppress(BrokenPipeError):  # It died by itself, so the request counts as unanswered.
                print(json.dumps(request), file=self._process.stdin, flush=True)
        return exchange

    def kill(self):
        """Kill the process with no warning, and return the exchanges that it was serving."""
        with self._lock:
            self._is_killed = True
        self._process.kill()
        self._process.wait()
        self._reader.join()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        return list(self.unanswered.values())

    def _read(self):
        with self._process.stdout as lines:
            if lines.readline():
                self.ready.set()
            for line in lines:
                if not line.endswith("\n"):  # It was killed in mid-line.
                    return
                reply = json.loads(line)
                exchange = self.unanswered[reply["number"]]
                exchange.status, exchange.texts, exchange.token = (
                    reply["status"],
                    reply["texts"],
                    reply["token"],
                )
                exchange.seconds = time.monotonic() - exchange.sent_at
                del self.unanswered[reply["number"]]
                self._on_reply(exchange)
