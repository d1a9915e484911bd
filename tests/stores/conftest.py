import asyncio
import threading
import time
from collections import Counter
from contextlib import closing
from uuid import uuid4

import pytest

from portact.stores import MemoryStore, RedisStore, Store, StoreUnavailable
from tests.stores.link import Link


class OwnStore(Store):
    """A user's remote store, with the six operations and nothing else.

    Attributes:
        before, after: Are called with the name of each operation, and may wait or raise.
    """

    def __init__(self):
        self.inner, self.asked = MemoryStore(), Counter()
        self.before = self.after = lambda operation: None

    def get(self, key):
        return self._do("get", key)

    def set(self, key, value, ttl, *, size=None):
        return self._do("set", key, value, ttl, size=size)

    def add(self, key, value, ttl):
        return self._do("add", key, value, ttl)

    def delete(self, key):
        return self._do("delete", key)

    def lease(self, key, holder, limit, ttl):
        return self._do("lease", key, holder, limit, ttl)

    def release(self, key, holder):
        return self._do("release", key, holder)

    def go_down(self):
        self.before = self.fail

    def come_back(self):
        self.before = self.after = lambda operation: None

    def fail(self, operation):
        raise StoreUnavailable("down")

    def listing(self):
        return [*self.inner._kept, *self.inner._evictable]

    def _do(self, operation, *terms, **named):
        self.asked[operation] += 1
        self.before(operation)
        result = getattr(self.inner, operation)(*terms, **named)
        self.after(operation)
        return result


@pytest.fixture
def own_store():
    return OwnStore()


@pytest.fixture
def link(redis_server):
    with closing(Link(redis_server.port)) as made:
        yield made


@pytest.fixture
def linked_store(link):
    """A store whose traffic goes over `link`."""
    return RedisStore(link.url, prefix=uuid4().hex, timeout=20)


@pytest.fixture
def released():
    """What hanging operations and tools wait for."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def eventually():
    def wait_for(condition):
        give_up = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < give_up, "it never happened"
            time.sleep(0.01)

    return wait_for


@pytest.fixture
def ask(mode):
    """Ask a guard, as a sync caller and as an async one."""
    return lambda guard: guard.run("?") if mode == "sync" else asyncio.run(guard.arun("?"))
