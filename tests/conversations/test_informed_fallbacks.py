import asyncio

import pytest
from pydantic import BaseModel

from portact import DefinitionError, SafeReactAgent, current_run
from portact.events import TextArrived
from portact.testing import Reply, call, say
from tests.conversations.shop import in_turns, is_valid, own_agent

DOWN = Reply(status=400, text="the model is down")


class Answer(BaseModel):
    total: int


@pytest.mark.parametrize("answer", [Answer(total=3), {"total": "3"}, '{"total": 3}'])
def test_an_answer_that_does_not_fit_the_type_is_rejected_and_the_next_is_tried(answer):
    fallbacks = [lambda query: {"sum": 3}, lambda query: answer]
    safe = SafeReactAgent(lambda query: "Three.", fallback=fallbacks, output_type=Answer)
    for result in (safe.run("Total?"), asyncio.run(safe.arun("Total?"))):
        assert [attempt.stop_reason for attempt in result.attempts] == ["rejected", "rejected", None]
        assert result.output == Answer(total=3)
    assert not [event for event in safe.stream("Total?") if isinstance(event, TextArrived)]


def test_accept_and_a_stored_result_have_the_type(store):
    answers = iter([{"total": 3}])
    safe = SafeReactAgent(
        lambda query: next(answers),
        output_type=Answer,
        accept=lambda result: result.output.total,
        store=store,
    )
    assert [safe.run("Total?", request_id="r").output for _ in range(2)] == [Answer(total=3)] * 2


@pytest.mark.parametrize("output_type", [object(), "Missing", asyncio.Lock])
def test_what_is_no_type_is_refused(output_type):
    with pytest.raises(DefinitionError, match="output_type"):
        SafeReactAgent(str.upper, output_type=output_type)


def conversation_so_far(query):
    return current_run().messages


def test_a_function_is_given_the_conversation_so_far(model, shop):
    model.play(in_turns(call("email", text="hi"), DOWN))
    safe = SafeReactAgent(own_agent(shop.actions, model), fallback=conversation_so_far)
    messages = safe.run("Mail", history=[{"role": "user", "content": "Hello"}]).output
    assert [message["content"] for message in messages] == ["Hello", "Mail", None, "sent as mail 1"]
    assert is_valid(messages)


def test_the_conversation_so_far_includes_a_checkpointers(model):
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    model.play([say("Hi, Anna."), DOWN])
    llm = ChatOpenAI(model="gpt-4o", base_url=model.base_url, api_key="unused")
    safe = SafeReactAgent(create_agent(llm, [], checkpointer=InMemorySaver()), fallback=conversation_so_far)
    config = {"configurable": {"thread_id": "anna"}}
    safe.run("I am Anna.", config=config)
    messages = safe.run("Who am I?", config=config).output
    assert [message["content"] for message in messages] == ["I am Anna.", "Hi, Anna.", "Who am I?"]
