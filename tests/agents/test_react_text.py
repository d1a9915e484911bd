import pytest

from portact.agents.react.reading import AnswerFilter, read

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
]


@pytest.mark.parametrize(("text", "calls", "answer"), REPLIES)
def test_a_reply_is_read_as_it_was_meant(text, calls, answer):
    reading = read(text)
    assert ([(call.name, call.arguments) for call in reading.calls], reading.answer) == (calls, answer)


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize(("text", "calls", "answer"), REPLIES)
def test_the_stream_gives_the_answer_however_it_is_cut(text, calls, answer, size):
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    assert "".join(map(AnswerFilter(), pieces)) == (answer or "")


def test_a_reply_with_no_label_is_the_answer():
    assert read(" It is 49.\n").answer == "It is 49."
