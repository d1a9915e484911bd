"""One trial: requests arrive at a steady rate, while workers, Redis and the network fail."""

import itertools
import queue
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from benchmarks.chaos import bank
from benchmarks.chaos.fleet import Worker
from portact.stores.references import HANDLE
from tests.servers import RedisServer
from tests.stores.link import Link

WORKERS = 4
TENANTS = [f"tenant-{letter}" for letter in "abcde"]
RATE = 40
ROUND_SECONDS = 20
"""Each round kills a worker, stalls Redis and restarts it. A short trial is stretched to one round."""

KILLED, STALLED, RESTARTED = "workers killed in mid-request", "stalls of Redis", "restarts of Redis"
LOST_REPLY, LOST_MARK = "Redis replies dropped", "Redis replies dropped, to a key's mark"
AGENT_FAULTS = ["agents that hung", "agents that raised"]
FAULTS = [KILLED, STALLED, RESTARTED, LOST_REPLY, LOST_MARK, bank.DROPPED, bank.LATE, bank.DECLINED]
FAULTS += AGENT_FAULTS

# What keeps a request's payments from being repeated, and how many requests in ten rely on each.
BY_KEY, BY_ID, BY_TOKEN = "an idempotency key", "a request id", "an id and a pause"
KINDS = {BY_KEY: 8, BY_ID: 1, BY_TOKEN: 1}


class Trial:
    """Runs the requests, and keeps all that the report needs.

    Attributes:
        faults: How often each fault was made to happen.
        payments: How often the bank paid each tenant's order.
    """

    def __init__(self, requests, seed, without):
        self.exchanges, self.faults, self.payments = [], Counter(), Counter()
        self._count, self._seed, self._without = requests, seed, without
        self._seconds = max(requests / RATE, ROUND_SECONDS)
        self._handles, self._workers = {}, []
        self._lock = threading.Lock()
        self._numbers, self._tokens = itertools.count(), set()
        self._later = queue.PriorityQueue()  # When to send what, and to which workers.
        self._lost_replies = bank.fault_plan(self._random("replies"), [LOST_REPLY], every=300)
        self._lost_marks = bank.fault_plan(self._random("marks"), [LOST_MARK], every=30)

    def run(self):
        """Start the servers and the workers, send every request, and stop them all."""
        with ExitStack() as stack:
            self._redis = RedisServer(stack.enter_context(tempfile.TemporaryDirectory()))
            self._redis.start()
            stack.callback(self._redis.kill)
            link = stack.enter_context(closing(Link(self._redis.port)))
            link.fault = self._network_fault
            the_bank = stack.enter_context(bank.Bank(self._seed, self.faults))
            stack.callback(the_bank.shutdown)
            self.payments = the_bank.payments
            self._settings = link.url, the_bank.server_port, self._without
            stack.callback(lambda: [worker.kill() for worker in self._workers])
            self._workers += [Worker(self._settings, self._note_reply) for _ in range(WORKERS)]
            if not all(worker.ready.wait(60) for worker in self._workers):
                raise SystemExit("A worker did not start.")
            self._began = time.monotonic()
            with ThreadPoolExecutor(1) as background:
                breaking = background.submit(self._break_things)
                self._send_requests()
                self._send_the_rest()
            breaking.result()

    def _random(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    def _sleep_until(self, second):
        time.sleep(max(0, self._began + second - time.monotonic()))

    def _send_requests(self):
        """All tenants use the same order numbers and ids, and most orders are asked for more than once."""
        rng = self._random("requests")
        agent_faults = bank.fault_plan(self._random("agents"), AGENT_FAULTS, every=10)
        ids = Counter()
        for number in range(self._count):
            self._send_repeats_until(self._began + number * self._seconds / self._count)
            tenant, other = rng.sample(TENANTS, 2)
            newest = number // (3 * len(TENANTS))
            age = rng.randrange(3) if rng.random() < 0.7 else rng.randrange(min(newest, 100) + 1)
            [kind] = rng.choices(list(KINDS), KINDS.values())
            request = {"kind": kind, "tenant": tenant, "id": None, "may_wait": False}
            if kind == BY_KEY:
                request["payments"] = [["pay", f"order-{max(0, newest - age)}"]]
            else:
                ids[tenant] += 1
                request["id"] = name = f"request-{ids[tenant]}"
                second_tool = "pay_if_approved" if kind == BY_TOKEN else "pay_with_no_key"
                request["payments"] = [["pay_with_no_key", f"{name}-a"], [second_tool, f"{name}-b"]]
            request["foreign_handles"] = self._handles.get(other, []) if rng.random() < 0.2 else []
            request["fault"] = next(agent_faults)
            if kind == BY_KEY:
                self._send(request, first=rng.randrange(WORKERS))
            else:
                self._send_thrice(request, rng, is_race=rng.random() < 0.5)

    def _send_thrice(self, request, rng, *, is_race):
        """Plan to send a request now, then to another worker at once or soon after, and a last time later."""
        now, first = time.monotonic(), rng.randrange(WORKERS)
        delays = [0, 0 if is_race else rng.uniform(0.05, 1.5), rng.uniform(2, 8)]
        for index, delay in enumerate(delays):
            repeat = request | {"may_wait": is_race or index > 0}
            self._later.put((now + delay, next(self._numbers), repeat, first + index))

    def _send_repeats_until(self, moment):
        while True:
            while not self._later.empty() and self._later.queue[0][0] <= time.monotonic():
                _, _, request, first = self._later.get()
                self._send(request, first)
            if (left := moment - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.005))

    def _send_the_rest(self):
        """Send the repeats and resumes that are still due, and wait for their replies."""
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up:
            self._send_repeats_until(time.monotonic() + 0.1)
            if not any(worker.unanswered for worker in self._workers) and self._later.empty():
                return

    def _send(self, request, first):
        request = request | {"number": next(self._numbers)}
        for index in range(first, first + WORKERS):
            if exchange := self._workers[index % WORKERS].send(request):
                self.exchanges.append(exchange)
                return
        raise SystemExit("No worker is ready. The machine is too slow for this trial.")

    def _note_reply(self, exchange):
        """Keep a handle of each tenant, for the others to try. Count the agents that reached their fault.

        Every new token is approved, by two racing workers and later by a third.
        """
        with self._lock:
            if exchange.token is not None and exchange.token not in self._tokens:
                self._tokens.add(exchange.token)
                rng = self._random(f"{exchange.request['tenant']} {exchange.request['id']}")
                self._send_thrice(exchange.request | {"token": exchange.token}, rng, is_race=True)
        if handles := HANDLE.findall(" ".join(text for text in exchange.texts if "statement of" in text)):
            self._handles[exchange.request["tenant"]] = handles[:1]
            if exchange.request["fault"] and exchange.status != "answered":
                with self._lock:
                    self.faults[exchange.request["fault"]] += 1

    def _network_fault(self, command):
        with self._lock:
            fault = next(self._lost_marks if b"started" in command else self._lost_replies)
            if fault is None:
                return None
            self.faults[fault] += 1
        return "lose reply"

    def _break_things(self):
        rng = self._random("servers")
        rounds = int(self._seconds // ROUND_SECONDS)
        steps = []
        for _ in range(rounds):
            steps += rng.sample([self._kill_worker, self._stall_redis, self._restart_redis], 3)
        for index, step in enumerate(steps):
            self._sleep_until((index + rng.uniform(0.1, 0.3)) * self._seconds / len(steps))
            step(rng)

    def _kill_worker(self, rng):
        index = rng.randrange(WORKERS)
        worker = self._workers[index]
        # Best of all is a worker with several requests. One that has just arrived may be in mid-payment.
        _wait_for(lambda: len(worker.unanswered) > 1, 2)
        _wait_for(lambda: worker.unanswered, 2)
        lost = worker.kill()
        for exchange in lost:
            exchange.status = "worker killed"
        self.faults[KILLED] += bool(lost)
        self._workers[index] = Worker(self._settings, self._note_reply)

    def _stall_redis(self, rng):
        """For longer than the store's own time-out of 2 s."""
        self._redis.process.send_signal(signal.SIGSTOP)
        time.sleep(rng.uniform(2.2, 3.5))
        self._redis.process.send_signal(signal.SIGCONT)
        self.faults[STALLED] += 1

    def _restart_redis(self, rng):
        self._redis.kill()
        time.sleep(rng.uniform(0.2, 1.0))
        self._redis.start()
        self.faults[RESTARTED] += 1


def _wait_for(condition, seconds):
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.001)
