"""What people give a router on a first try either works, or is refused with the remedy."""

import json

import pytest

from portact import DefinitionError, LearnedRouter, Toolkit
from tests.learning import shop

NEW = "Where is the parcel of Hugo Rossi?"


def in_openai_form(call):
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return [{"id": "c1", "type": "function", "function": function, "result": call["result"]}]


def through_a_search(call):
    arguments = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    search = {"name": "search_tools", "arguments": {"query": call["name"]}}
    return [search, {"name": "call_tool", "arguments": arguments, "result": call["result"]}]


@pytest.mark.parametrize("logged", [in_openai_form, through_a_search])
def test_calls_in_another_form_give_the_same_plan(learned, logged):
    router = LearnedRouter(shop.ACTIONS, 0.9)
    for query in shop.questions(10):
        router.learn(query, [each for call in shop.calls_for(shop.name_in(query)) for each in logged(call)])
    assert router.match(NEW).steps == learned.match(NEW).steps


def test_arguments_under_another_name_are_not_taken_for_none(learned):
    with pytest.raises(DefinitionError, match=r'Call 1 has "args"\. Rename that to "arguments"'):
        learned.learn("Find Ada Moss", [{"name": "find_customer", "args": {"name": "Ada Moss"}}])


def test_a_searchable_toolkit_stands_for_its_actions():
    router = shop.teach(LearnedRouter(Toolkit(shop.ACTIONS).searchable(), 0.9))
    assert router.run(NEW).output == shop.answer_for("Hugo Rossi")


def test_a_blank_text_forgets_nothing(learned):
    with pytest.raises(DefinitionError, match="containing is blank"):
        learned.forget(containing="")
    assert learned.routes()[0].runs == 10


def test_a_question_that_cannot_be_looked_up_is_told_why(learned):
    scoped = LearnedRouter(shop.ACTIONS, scope=lambda deps: deps["shop"])
    assert "Pass the deps" in str(scoped.run(NEW).error)
    assert "history" in str(learned.run(NEW, history=[{"role": "user", "content": "Hi"}]).error)


def test_a_reply_that_reads_a_key_with_a_dot_is_told_to_use_brackets():
    router = shop.teach(LearnedRouter(shop.ACTIONS, 0.9, reply={"track": "In {track.city}."}), answers=False)
    assert "The reply for 'track' reads .city of a dict. Write [city]" in str(router.run(NEW).error)
