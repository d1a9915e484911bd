"""portact inside real workers: gunicorn's, forked or on gevent, and Celery's prefork pool."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from portact.testing import ScriptedModel, call, say, turns

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")]

WORDS = [f"word{n}" for n in range(6)]
ECHOING = turns(lambda request: call("echo", word=request.query), lambda request: say(request.results[0]))


@pytest.fixture
def serve(own_redis, tmp_path):
    """Runs a server's command on `service.py`, with a scripted model and Redis behind it."""

    @contextmanager
    def serve(*command, pass_fds=(), **variables):
        log = tmp_path / "server.log"
        with ScriptedModel(ECHOING) as model, log.open("w") as output:
            variables |= {"MODEL_URL": model.base_url, "REDIS_URL": own_redis.url, "PREFIX": uuid4().hex}
            process = subprocess.Popen(
                [sys.executable, "-m", *command],
                cwd=Path(__file__).parent,
                env=os.environ | variables,
                stdout=output,
                stderr=output,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                print(log.read_text())
        assert "Traceback" not in log.read_text()

    return serve


def assert_each_was_answered(reports, parent):
    for word, report in zip(WORDS, reports, strict=True):
        assert report["answers"] == dict.fromkeys(report["answers"], word)
        assert report["last events"] == ["Finished"] and "timed out" in report["stalled"]
        assert report["backtracking"] == 100 and report["pid"] != parent.pid
    (receipt,) = {report["receipt"] for report in reports}
    assert len(bytes.fromhex(receipt)) == 8


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ("--workers 2 --preload", {"WARM_UP": "1"}),
        ("--workers 2 --preload --threads 3", {"WARM_UP": "1"}),
        ("--worker-class gevent", {}),
        ("--workers 2 --worker-class gevent --preload", {"WARM_UP": "1", "PATCH_FIRST": "1"}),
        ("--workers 2 --worker-class gevent --preload", {"WARM_UP": "1"}),
    ],
    ids=["preload", "preload-threads", "gevent", "gevent-preload", "gevent-patched-after-preload"],
)
def test_gunicorn(serve, options, variables):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url, descriptor = f"http://127.0.0.1:{listening.getsockname()[1]}", listening.fileno()
        command = f"gunicorn service:app --bind fd://{descriptor} --timeout 200 --no-control-socket {options}"
        with (
            serve(*command.split(), pass_fds=[descriptor], **variables) as parent,
            ThreadPoolExecutor(6) as pool,
        ):
            replies = pool.map(lambda word: httpx.get(f"{url}/?{word}", timeout=150, trust_env=False), WORDS)
            assert_each_was_answered([reply.json() for reply in replies], parent)


def test_celerys_prefork_pool(serve, own_redis):
    from celery import Celery

    command = (
        "celery -A service:celery worker --pool prefork --concurrency 2 --without-mingle --without-gossip"
    )
    with (
        serve(*command.split(), WARM_UP="1") as parent,
        Celery(broker=own_redis.url, backend=own_redis.url) as app,
    ):
        tasks = [app.send_task("answer", [word]) for word in WORDS]
        assert_each_was_answered([task.get(timeout=150) for task in tasks], parent)
