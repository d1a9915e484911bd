"""Real worker processes that pause, race and die. What happened goes to `report.json` in FOLDER.

    python -m tests.conversations.workers FRAMEWORK AGENT FOLDER REDIS_URL

The framework is imported once, and each worker is forked from this process. A worker opens the store, builds
its agent and serves its own scripted model, so it shares nothing with the others but the store.
"""

import asyncio
import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator

from portact import SafeReactAgent, action
from portact.stores import RedisStore, SQLiteStore
from portact.testing import ScriptedModel, call, go_offline
from tests.conversations.agents import harness_named, script_for
from tests.conversations.shop import is_valid

STORES = ["SQLite", "Redis"]
MOMENTS = [
    *("before a", "as a starts", "as a ends"),
    *("between a and b", "as b starts", "as b ends"),
    *("after b", "with the answer unsaved", "with the answer saved"),
]
"""When a worker is killed, in a run that sends mail a and then mail b."""

MAILS = [call("email", text="a"), call("email", text="b")]
REFUND = [call("email", text="a"), call("refund", order=7), call("email", text="b")]
_PATIENCE = 180
_fork = multiprocessing.get_context("fork")


class Case:
    """One request and its effects, which are lines in a file.."""

    def __init__(self, harness, folder, open_store, turns):
        self._harness, self._open_store, self._turns = harness, open_store, turns
        self._id = uuid4().hex
        self._effects = folder / f"{self._id}.effects"
        self._effects.touch()
        self._dies = None

    def effects(self):
        return self._effects.read_text().split()

    def send(self, dies=None):
        """Send the request with its id."""
        with self._guard(dies) as guard:
            result = guard.run("Go.", request_id=self._id)
            self._reach("with the answer saved")
            return _summary(result)

    def pause(self):
        """Send the request with no id."""
        with self._guard() as guard:
            return _summary(guard.run("Go."))

    def resume(self, token, start=None, is_async=False, dies=None):
        """Approve the pause, as soon as every racer has reached the barrier `start`."""
        with self._guard(dies) as guard:
            if start is not None:
                start.wait(_PATIENCE)
            if is_async:
                return _summary(asyncio.run(guard.aresume(token, True)))
            return _summary(guard.resume(token, True))

    @contextmanager
    def _guard(self, dies=None):
        self._dies = dies
        script = script_for(self._harness, *self._turns)

        def reply(request):
            self._reach({0: "before a", 1: "between a and b", 2: "after b"}.get(len(self.effects()), ""))
            return script(request)

        def accept(result):
            self._reach("with the answer unsaved")
            return True

        with ScriptedModel(reply) as model:
            agent = self._harness.agent(self._actions(), model.endpoint)
            yield SafeReactAgent(agent, 10, _PATIENCE, accept=accept, store=self._open_store())

    def _actions(self):
        def validate(text):
            if self.effects() == ["a"]:  # A plan asks no model between its steps.
                self._reach("between a and b")
            return text

        @action
        def email(text: Annotated[str, AfterValidator(validate)]) -> str:
            """Send a mail."""
            self._take_effect(text)
            return f"sent mail {text}"

        @action(requires_approval=True)
        def refund(order: int) -> str:
            """Refund an order."""
            time.sleep(0.05)  # So that the other racer arrives while this one is at work.
            self._take_effect("refund")
            return f"refunded order {order}"

        return [email, refund]

    def _take_effect(self, name):
        self._reach(f"as {name} starts")
        with self._effects.open("a") as effects:
            print(name, file=effects)
        self._reach(f"as {name} ends")

    def _reach(self, moment):
        if moment == self._dies:
            os.kill(os.getpid(), signal.SIGKILL)


def _summary(result):
    return {
        "status": result.status,
        "output": result.output,
        "error": result.error and repr(result.error),
        "token": result.token,
        "approvals": [[each.tool, each.arguments] for each in result.approvals],
        "is_valid": is_valid(result.messages),
    }


class Worker:
    """A process that runs one function and exits."""

    def __init__(self, function, *args, **kwargs):
        self._replies, sender = _fork.Pipe(duplex=False)
        self._process = _fork.Process(target=_serve, args=(sender, function, args, kwargs))
        self._process.start()
        sender.close()

    def end(self):
        """Wait for the exit. Gives what the function returned, or else a status that says how it ended."""
        try:
            reply = self._replies.recv() if self._replies.poll(_PATIENCE) else {"status": "hung"}
        except EOFError:
            self._process.join()
            return {"status": "killed" if self._process.exitcode == -signal.SIGKILL else "crashed"}
        self._process.kill()
        self._process.join()
        return reply


def _serve(sender, function, args, kwargs):
    sender.send(function(*args, **kwargs))


def race(case):
    """One worker pauses and exits. Then two resume at the same moment."""
    paused = Worker(case.pause).end()
    effects_at_pause, start = case.effects(), _fork.Barrier(2)
    racers = [Worker(case.resume, paused.get("token"), start, is_async) for is_async in (False, True)]
    results = [racer.end() for racer in racers]
    return {
        "paused": paused,
        "effects_at_pause": effects_at_pause,
        "results": results,
        "effects": case.effects(),
    }


def observe(harness, folder, redis_url):
    """Every kill comes first, so that the dead workers' leases run out together, during the races."""
    openers = [
        lambda: SQLiteStore(folder / "store.db", timeout=20),
        lambda: RedisStore(redis_url, timeout=20),
    ]
    stores = dict(zip(STORES, openers, strict=True))
    report = {name: {"kills": {}} for name in stores}
    retries = []
    for name, open_store in stores.items():
        case = Case(harness, folder, open_store, REFUND)
        token = Worker(case.pause).end().get("token")
        report[name]["killed resume"] = seen = {
            "first": Worker(case.resume, token, dies="as refund ends").end()
        }
        retries.append((seen, case, lambda case=case, token=token: case.resume(token)))
        for moment in MOMENTS:
            case = Case(harness, folder, open_store, MAILS)
            report[name]["kills"][moment] = seen = {"first": Worker(case.send, dies=moment).end()}
            retries.append((seen, case, case.send))
    for name, open_store in stores.items():
        report[name]["race"] = race(Case(harness, folder, open_store, REFUND))
    results = Worker(lambda: {"results": [retry() for _, _, retry in retries]}).end()["results"]
    for (seen, case, _), result in zip(retries, results, strict=True):
        seen["again"], seen["effects"] = result, case.effects()
    return report


def _prepare_crewai_for_forks():
    """The threads of CrewAI's event bus do not survive a fork, so each worker must start its own."""
    from crewai.events import crewai_event_bus
    from crewai.events.event_listener import event_listener

    crewai_event_bus.flush()
    crewai_event_bus._executor_initialized = False
    event_listener.formatter.verbose = False


def main(framework, name, folder, redis_url):
    go_offline()
    gc.disable()
    harness, folder = harness_named(framework, name), Path(folder)
    # What a framework loads at its first request would otherwise be loaded again by every worker.
    Case(harness, folder, lambda: SQLiteStore(folder / "warm.db"), MAILS).send()
    if framework == "crewai":
        _prepare_crewai_for_forks()
    (folder / "report.json").write_text(json.dumps(observe(harness, folder, redis_url)))


if __name__ == "__main__":
    main(*sys.argv[1:])
