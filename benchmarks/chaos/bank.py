"""A bank that counts payments. It pays as often as it is asked, so only portact can prevent a repeat."""

import random
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLIENT_TIMEOUT = 0.3
DECLINED, DROPPED, LATE = "payments declined", "bank replies dropped", "bank replies too late"


class Bank(ThreadingHTTPServer):
    """Serves `POST /<tenant>/<order>` on loopback.

    Attributes:
        payments: How often each tenant's order was paid.
    """

    request_queue_size = 512

    def __init__(self, seed, faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.payments = Counter()
        self._faults, self._lock = faults, threading.Lock()
        self._plan = fault_plan(random.Random(f"{seed} bank"), [DECLINED, DROPPED, LATE], every=12)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def pay(self, tenant, order):
        """Make a payment unless it is declined. Returns the fault that it meets, if any."""
        with self._lock:
            fault = next(self._plan)
            if fault != DECLINED:
                self.payments[tenant, order] += 1
            if fault is not None:
                self._faults[fault] += 1
        return fault


def fault_plan(rng, faults, every):
    """An endless series in which one step in `every` is a fault, each kind in turn. The rest are `None`."""
    while True:
        steps = [*faults, *[None] * (len(faults) * (every - 1))]
        rng.shuffle(steps)
        yield from steps


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        _, tenant, order = self.path.split("/")
        fault = self.server.pay(tenant, order)
        if fault == DROPPED:
            return
        if fault == LATE:
            time.sleep(2 * CLIENT_TIMEOUT)
        with suppress(OSError):  # The worker has stopped waiting, or was killed.
            self.send_response(402 if fault == DECLINED else 200)
            self.end_headers()
            self.wfile.write(f"receipt {tenant} {order}".encode())

    def log_message(self, *details):
        pass
