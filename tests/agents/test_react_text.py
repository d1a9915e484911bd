import pytest

from portact import Toolkit, action
from portact.agents.react.text_parser import AnswerFilter, parse_reply


@action
def search(query: str) -> None:
    """Search."""


@action
def pay(to: str, amount: int = 1) -> None:
    """Pay."""


@action
def reset(only: str = "all") -> None:
    """Reset."""


ACTIONS = Toolkit([search, pay, reset])
SEARCH = [("search", '{"query":"tea, hot"}')]
CALL = [("look", '{"a": 1}')]
REPLIES = [
    ('Thought: I look.\nAction: look\nAction Input: {"a": 1}', CALL, None),
    ('**Action:** `look`\n**Action Input:** {"a": 1}\n', CALL, None),
    ('action: look\naction input:\n{"a": 1}\nNow I wait.', CALL, None),
    ('Action: look({"a": 1})', CALL, None),
    ('Action: look {"a": 1}', CALL, None),
    ("Action: look", [("look", "")], None),
    ('Action: look\nAction Input: ```json\n{"a": 1}\n```', [("look", '```json\n{"a": 1}\n```')], None),
    ('Action: look\nAction Input: {"a": {"b": 1},\n"c": 2', [("look", '{"a": {"b": 1},\n"c": 2')], None),
    ('Action: look\nAction Input: {"a": 1}\nObservation: 5\nAction: burn\nFinal Answer: 5', CALL, None),
    ('Action: look\nAction Input: {"a": 1}\nFinal Answer: made up', CALL, None),
    ('Action: say\nAction Input: {"t": "Final Answer: no"}', [("say", '{"t": "Final Answer: no"}')], None),
    ("Thought: I know.\nFinal Answer: 49\nAction: is a word", [], "49\nAction: is a word"),
    ("I know the final answer now. Final Answer: **49**", [], "**49**"),
    ("**Final Answer:** 49", [], "49"),
    ("Action: None\nFinal Answer: 49", [], "49"),
    ("Thought: hmm", [], None),
    ('Thought 2: I look.\nAction 2: look\nAction Input 2: {"a": 1}', CALL, None),
    ('Action: look\nArguments: {"a": 1}', CALL, None),
    ('Action:\n```json\n{"action": "look", "action_input": {"a": 1}}\n```', [("look", '{"a":1}')], None),
    ('Action: {"name": "search", "arguments": "tea, hot"}', SEARCH, None),
    ("Action: search\nAction Input: tea, hot", SEARCH, None),
    ("Action: search[tea, hot]", SEARCH, None),
    ('Action: search("tea, hot")', SEARCH, None),
    ("Action: search for it", [("search", "for it")], None),
    ("Action: search(query='tea')", [("search", "query='tea'")], None),
    ('Action: search\nAction Input: {"query": "te', [("search", '{"query": "te')], None),
    ("Action: search\nAction Input: None", [("search", "None")], None),
    ("Action: pay(ann, 3)", [("pay", "ann, 3")], None),
    ("Action: reset\nAction Input: not needed", [("reset", "not needed")], None),
    ("Action: Finish the report", [], None),
]


@pytest.mark.parametrize(("text", "calls", "answer"), REPLIES)
def test_a_reply_is_read_as_it_was_meant(text, calls, answer):
    reading = parse_reply(text, ACTIONS)
    assert ([(call.name, call.arguments) for call in reading.calls], reading.answer) == (calls, answer)


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize(("text", "calls", "answer"), REPLIES)
def test_the_stream_gives_the_answer_however_it_is_cut(text, calls, answer, size):
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    assert "".join(map(AnswerFilter(ACTIONS), pieces)) == (answer or "")


def test_a_reply_with_no_label_is_the_answer():
    assert parse_reply(" It is 49.\n", ACTIONS).answer == "It is 49."


@pytest.mark.parametrize("written", ["Finish[49]", "Final Answer: 49", 'Final Answer\nAction Input: "49"'])
def test_an_answer_may_be_written_as_an_action(written):
    assert parse_reply(f"Thought: I know.\nAction: {written}", ACTIONS)[1:] == ([], "49")


def test_an_action_called_finish_is_called():
    reading = parse_reply("Action: finish[49]", Toolkit([search.with_options(name="finish")]))
    assert ([call.name for call in reading.calls], reading.answer) == (["finish"], None)
