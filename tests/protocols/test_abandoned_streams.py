"""A stream that was given up may be collected at any moment, and must not block its client."""

import threading

import httpx

from portact import SafeReactAgent
from portact.testing import ScriptedModel, say

BODY = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}], "stream": True}


def test_it_can_be_closed_by_the_thread_that_holds_the_pools_lock():
    def first_piece(query):
        request = client.build_request("POST", f"{model.base_url}/chat/completions", json=BODY)
        pieces = client.send(request, stream=True).iter_bytes(chunk_size=1)
        next(pieces)
        return [pieces]

    def collect():
        with client._transport._pool._optional_thread_lock:
            streams.pop().close()

    with ScriptedModel([say("Hello.")]) as model:
        client = httpx.Client()
        streams = SafeReactAgent(first_piece).run("Go.").output
        collector = threading.Thread(target=collect, daemon=True)
        collector.start()
        collector.join(20)
        assert not collector.is_alive()
        client.close()
