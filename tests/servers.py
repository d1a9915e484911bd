"""Throwaway Redis servers, as fixtures for tests in any folder."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from uuid import uuid4

import pytest

from portact.stores import MemoryStore, RedisStore, SQLiteStore


class RedisServer:
    """A server on a free loopback port, which persists what the manual says that it must."""

    def __init__(self, folder, *settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder]
        self._command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always", *settings]

    def start(self):
        import redis

        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        self.client = redis.Redis.from_url(self.url)
        give_up = time.monotonic() + 20
        while True:
            try:
                return self.client.ping()
            except redis.ConnectionError:
                if self.process.poll() is not None or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def kill(self):
        """As a crash does: the server gets no chance to save."""
        self.client.close()
        self.process.kill()
        self.process.wait()

    def store(self, **options):
        """A store whose keys no other test sees."""
        return RedisStore(self.url, **{"prefix": uuid4().hex, "timeout": 20, **options})


@pytest.fixture(scope="session")
def serve_redis(unavailable, tmp_path_factory):
    """A context manager that gives a running server. It takes further settings, as on the command line."""
    if shutil.which("redis-server") is None:
        unavailable("Redis is not installed: source .ci/redis")

    @contextmanager
    def serve(*settings):
        server = RedisServer(tmp_path_factory.mktemp("redis"), *settings)
        try:
            server.start()
            yield server
        finally:
            server.kill()

    return serve


@pytest.fixture(scope="session")
def redis_server(serve_redis):
    """One server for every test that leaves it running. It never restarts, so it need not wait for a disk."""
    with serve_redis("--appendfsync", "no") as server:
        yield server


@pytest.fixture
def own_redis(serve_redis):
    """A server that the test may kill and start again."""
    with serve_redis() as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "redis"])
def new_store(request):
    """Makes an empty store, of each kind in turn."""
    if request.param == "memory":
        return MemoryStore
    if request.param == "redis":
        return request.getfixturevalue("redis_server").store
    folder = request.getfixturevalue("tmp_path")
    return lambda **options: SQLiteStore(folder / f"{uuid4().hex}.db", **{"timeout": 20, **options})


@pytest.fixture
def store(new_store):
    return new_store()
