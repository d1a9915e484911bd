"""A chain of three calls is learned from each framework's agent, and answers with the model stopped."""

import pytest

from portact import LearnedRouter, SafeReactAgent
from portact.testing import Reply, ScriptedModel, harnesses
from tests.learning import shop

MAIN = harnesses("smolagents", "langchain", "pydantic_ai")


@pytest.mark.slow
@pytest.mark.parametrize("harness", MAIN, ids=repr)
def test_a_chain_is_learned_and_then_needs_no_model(harness):
    learned = LearnedRouter(shop.ACTIONS)
    with ScriptedModel(shop.script) as model:
        agent = harness.agent(shop.ACTIONS, model.endpoint)
        safe = SafeReactAgent(agent, timeout=120, learn=learned, fallback=[learned, lambda query: "Sorry."])
        for query in shop.questions(26):
            assert safe.run(query).output == shop.answer_for(shop.name_in(query))
            learned.flush()
        model.play([Reply(status=401)])
        result = safe.run("Where is the parcel of Hugo Rossi?")
        assert (result.status, result.learned, model.requests) == ("answered", True, [])
        assert result.output == shop.answer_for("Hugo Rossi")
        assert [call.name for call in result.tool_calls] == ["find_customer", "latest_order", "track"]
        assert safe.run("Don't track the latest order for Hugo Rossi").output == "Sorry."
    [route] = learned.routes()
    assert route.requests_saved == 4 * route.served > 0
