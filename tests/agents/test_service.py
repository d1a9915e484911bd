import asyncio
import math
import threading
from dataclasses import replace

import httpx
import pytest

from benchmarks.load import model as faulty
from benchmarks.load.clients import crowd, judge, question
from benchmarks.load.service import serve
from portact.testing import Reply, ScriptedModel, say

pytestmark = pytest.mark.slow


def test_the_example_service_streams_falls_back_and_shares_its_state(own_redis):
    cut_off = replace(say("It is probably in the wareho"), finish_reason="length")
    with (
        ScriptedModel(faulty.healthy) as model,
        serve(
            "examples.chat.app:create_app", workers=2, model=model.endpoint, redis=own_redis, timeout=30
        ) as service,
        httpx.Client(base_url=service.url, timeout=60, trust_env=False) as http,
    ):

        def ask(order):
            return http.post(**question(order))

        healthy = ask(42)
        assert healthy.headers["content-type"].startswith("text/event-stream")
        assert judge(healthy, 42) == ("answered", None) and healthy.text.count("event: text") > 1
        assert judge(healthy, 4) == ("wrong answer", None)
        assert own_redis.client.keys("*cache:track_order*")

        model.play([cut_off])
        replaced = ask(43)
        assert judge(replaced, 43) == ("fallback", "truncated") and "It is probably" in replaced.text
        empty = question(43)
        assert http.post(empty["url"], json=empty["json"] | {"text": ""}).status_code == 422

        asked = threading.Event()
        model.play(lambda request: asked.set() or Reply(delay=math.inf))
        with http.stream("POST", **question(44)):
            assert asked.wait(30)  # This client leaves in mid-run.

        model.play([Reply(status=401, text="Incorrect API key.")])
        while len(model.requests) < 50:
            outcomes = asyncio.run(crowd(service.url, clients=8, seconds=1, deadline=45))
            assert {each.kind for each in outcomes} == {"fallback"}
            if "circuit_open" in {each.reason for each in outcomes}:
                break
        assert judge(ask(45), 45) == ("fallback", "circuit_open")
        assert own_redis.client.keys("*breaker:orders:open*") and not service.crashes()
