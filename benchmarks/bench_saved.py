"""What saving a run costs: round trips to the store, and growth with the length of the conversation."""

import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

from benchmarks.measure import LINEAR, Ratio, compare, tenfold
from benchmarks.model_process import model_process
from portact import LLM, ReActAgent, SafeReactAgent, action
from portact.stores import MemoryStore, SQLiteStore, Store
from portact.stores.codec import encode
from portact.testing import ScriptedModel, call, say, turns

STEPS = 5
SCRIPT = turns(*(call("ship", crate=crate) for crate in range(STEPS - 1)), say("Shipped."))
OPERATIONS = ("get", "set", "add", "delete", "lease", "release")


@action
def ship(crate: int) -> str:
    """Ship a crate."""
    return f"Crate {crate} is on its way."


class CountingStore(Store):
    """Counts operations, each of which is one round trip to Redis or one transaction in SQLite."""

    def __init__(self):
        self._memory, self.trips, self.bytes = MemoryStore(), 0, 0

    def get(self, key):
        return self._do("get", key)

    def set(self, key, value, ttl, *, size=None):
        self.bytes += len(encode(value))
        return self._do("set", key, value, ttl)

    def add(self, key, value, ttl):
        self.bytes += len(encode(value))
        return self._do("add", key, value, ttl)

    def delete(self, key):
        return self._do("delete", key)

    def lease(self, key, holder, limit, ttl):
        self.trips += 1  # Its release is counted now, as it may come after the run has returned.
        return self._do("lease", key, holder, limit, ttl)

    def release(self, key, holder):
        return self._memory.release(key, holder)

    def _do(self, operation, *terms):
        self.trips += 1
        return getattr(self._memory, operation)(*terms)


def measure():
    with tempfile.TemporaryDirectory() as folder, closing(SQLiteStore(Path(folder, "runs.db"))) as store:
        with model_process(f"{__name__}:SCRIPT") as endpoint:
            llm = LLM(endpoint.model, api_base=endpoint.base_url, api_key=endpoint.api_key)
            agent = ReActAgent(llm, [ship])
            yield from round_trips(agent)
            yield compare(
                "CPU for a run, saved in SQLite / with no store",
                runner(agent, store),
                runner(agent, None),
                calls=3,
            )
        yield from growth(store)
    yield long_run()


def runner(agent, store, history=(), has_id=True, steps=STEPS):
    guard = SafeReactAgent(agent, steps, timeout=600, store=store)

    def run():
        options = {"request_id": uuid4().hex} if store is not None and has_id else {}
        result = guard.run("Ship the crates.", history=history, **options)
        assert result.status == "answered", result.error

    return run


def round_trips(agent):
    """A run of five steps, of which four have a side effect."""
    store = CountingStore()
    runner(agent, store)()
    yield Ratio(
        "Store round trips for a step, with a request_id", store.trips / STEPS, 3, f"{store.trips} in all"
    )
    store = CountingStore()
    runner(agent, store, has_id=False)()
    yield Ratio("Store round trips for a run with no request_id and no pause", store.trips, 0)
    used = []
    spies = {name: _noting(getattr(MemoryStore, name), used) for name in OPERATIONS}
    with patch.multiple(MemoryStore, **spies):  # With no store of its own, it could use only the default one.
        runner(agent, None)()
    yield Ratio("Store operations for a run with no store", len(used), 0)


def _noting(operation, used):
    def noted(*terms, **named):
        used.append(operation)
        return operation(*terms, **named)

    return noted


def growth(store):
    """The agent is a function, so that a model client's work on a long prompt does not hide the saving."""

    def shipping(messages):
        return lambda query: [ship.invoke({"crate": crate}).text for crate in range(messages // 2)][-1]

    def chat(messages):
        roles = ["user", "assistant"] * (messages // 2)
        return [{"role": role, "content": f"Line {n}. " * 20} for n, role in enumerate(roles)]

    shapes = {
        "calls and results": lambda store, messages: runner(shipping(messages), store),
        "history": lambda store, messages: runner(shipping(2), store, chat(messages)),
    }
    for name, shape in shapes.items():
        yield tenfold(f"CPU for a saved run, 500 / 50 messages: {name}", shape(store, 500), shape(store, 50))
        large, small = CountingStore(), CountingStore()
        shape(large, 500)()
        shape(small, 50)()
        detail = f"{large.bytes:,} against {small.bytes:,}"
        yield Ratio(f"Bytes written, 500 / 50 messages: {name}", large.bytes / small.bytes, LINEAR, detail)


def long_run():
    """A model's steps are saved too, and each of them saw the whole conversation."""
    written = []
    for steps in (250, 25):
        store = CountingStore()
        with ScriptedModel([*(call("ship", crate=n) for n in range(steps - 1)), say("Shipped.")]) as model:
            agent = ReActAgent(LLM("scripted", api_base=model.base_url), [ship], max_steps=steps, timeout=600)
            runner(agent, store, steps=steps)()
        written.append(store.bytes)
    large, small = written
    label = "Bytes written, 500 / 50 messages: steps of ReActAgent"
    return Ratio(label, large / small, LINEAR, f"{large:,} against {small:,}")
