"""A guarded function that asks a model itself is held to the limits on tokens and cost."""

import pytest
from openai import OpenAI

from portact import SafeReactAgent
from portact.testing import ScriptedModel, say


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("limits", "reason", "requests"),
    [({"max_tokens": 250}, "max_tokens", 3), ({"max_cost": 0.0005}, "max_cost", 2), ({}, None, 7)],
)
def test_it_is_stopped_once_a_limit_is_spent(limits, reason, requests, stream):
    def loop(query):
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        for _ in range(7):
            messages = [{"role": "user", "content": query}]
            list(client.chat.completions.create(model="gpt-4o", messages=messages, **options))
        return "Done."

    with ScriptedModel([say("More.")]) as model, OpenAI(base_url=model.base_url, api_key="unused") as client:
        result = SafeReactAgent(loop, **limits).run("Go.")
    assert (result.stop_reason, len(model.requests), result.usage.cost) == (reason, requests, None)
