"""Several processes on one Redis."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import pytest

from portact.stores.references import HANDLE


class Worker(subprocess.Popen):
    def __init__(self, *settings):
        command = [sys.executable, Path(__file__).with_name("worker.py"), *settings]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def start(self, name, count=1, **arguments):
        print(json.dumps([name, arguments, count]), file=self.stdin, flush=True)
        return self

    def texts(self):
        return json.loads(self.stdout.readline())


@contextmanager
def fleet(count, server, log):
    with ExitStack() as stack:
        prefix = uuid4().hex
        workers = [stack.enter_context(Worker(server.url, prefix, log)) for _ in range(count)]
        for worker in workers:
            stack.callback(worker.kill)
        assert not any(worker.texts() for worker in workers)
        yield workers


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("workers") / "effects"


@pytest.fixture
def effects(log):
    log.write_text("")
    return lambda: sorted(map(float, log.read_text().split()))


@pytest.fixture(scope="module")
def workers(redis_server, log):
    with fleet(4, redis_server, log) as four:
        yield four


def everywhere(workers, name, count, **arguments):
    return [
        text for worker in [w.start(name, count, **arguments) for w in workers] for text in worker.texts()
    ]


@pytest.mark.slow
def test_four_processes_keep_one_rate_limit(workers, effects):
    began = time.time()
    everywhere(workers, "limited", 15)
    # A call may start late on a busy machine, but never early. Limits of their own would hold back none.
    assert len(effects()) == 60
    assert all(at - began >= index // 20 - 0.01 for index, at in enumerate(effects()))


@pytest.mark.slow
def test_a_thousand_racing_calls_with_one_key_take_effect_once(workers, effects):
    texts = everywhere(workers, "keyed", 250, seconds=0.5)
    assert len(texts) == 1000 and [float(text) for text in set(texts)] == effects()


def test_equal_reads_run_once(workers, effects):
    assert [float(text) for text in set(everywhere(workers, "cached", 10, seconds=0.1))] == effects()


def test_one_place_serves_all(workers, effects):
    everywhere(workers, "single", 2, seconds=0.05)
    times = effects()
    assert len(times) == 8 and all(b - a >= 0.05 for a, b in pairwise(times))


def test_handle_from_one_process_works_in_another(workers):
    (text,) = workers[0].start("rows").texts()
    assert workers[1].start("total", rows=HANDLE.search(text)[0]).texts() == [str(sum(range(50_000)))]


@pytest.mark.slow
def test_killed_workers_leave_nothing_locked_and_nothing_is_repeated_silently(redis_server, log, effects):
    names = "keyed", "keyed_put", "single"
    with fleet(4, redis_server, log) as (survivor, *doomed):
        for worker, name in zip(doomed, names, strict=True):
            worker.start(name, seconds=600)
        give_up = time.monotonic() + 30
        while len(effects()) < 3 and time.monotonic() < give_up:
            time.sleep(0.02)
        for worker in doomed:
            worker.kill()
        (text,) = survivor.start("keyed").texts()
        assert "was interrupted" in text and "unknown" in text and len(effects()) == 3
        assert [float(survivor.start(name).texts()[0]) for name in names[1:]] == effects()[3:]
