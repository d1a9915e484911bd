"""A tool call that a model wrote as text is run by our own agent, and is never an answer."""

import pytest

from portact import LLM, ReActAgent, action
from portact.models.written_calls import calls_written_as_text
from portact.schema.payload import as_dict
from portact.testing import Reply, ScriptedModel, say

CALL = '{"name": "stock", "arguments": {"item": "rope"}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<think>I need the stock.</think>\n{CALL}",
        f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]stock[ARGS]{"item": "rope"}',
        '<|python_tag|>{"name": "stock", "parameters": {"item": "rope"}}<|eom_id|>',
        '<function=stock>{"item": "rope"}</function>',
        "<tool_call>\n<function=stock>\n<parameter=item>\nrope\n</parameter>\n</function>\n</tool_call>",
        '{"tool_calls": [{"function": {"name": "stock", "arguments": "{\\"item\\": \\"rope\\"}"}}]}',
        '{"action": "stock", "action_input": {"item": "rope"}}',
    ],
)
def test_a_call_is_recognised(text):
    [call] = calls_written_as_text(text, ["stock"])
    assert (call.name, as_dict(call.arguments)) == ("stock", {"item": "rope"})


@pytest.mark.parametrize("text", [f"{CALL}\n{CALL}", f"<tool_call>{CALL}</tool_call>\n" * 2])
def test_several_are_recognised(text):
    assert len(calls_written_as_text(text, ["stock"])) == 2


@pytest.mark.parametrize(
    "text",
    [
        "There are 8 ropes.",
        '{"name": "Ada", "arguments": {"for": "tea"}}',
        '{"name": "stock", "count": 8}',
        '{"name": "stock", "description": "Count.", "parameters": {"type": "object"}}',
        f"You could send {CALL} to get it.",
        f"The model writes `<tool_call>{CALL}</tool_call>`",
        f"It wrote <tool_call>{CALL}</tool_call>, which is Hermes' format.",
        "[]",
        "[1, 2]",
    ],
)
def test_an_answer_is_no_call(text):
    assert calls_written_as_text(text, ["stock"]) == []


@pytest.mark.parametrize(
    ("text", "finish_reason", "counted", "output"),
    [
        (CALL, "stop", ["rope"], "8 ropes."),
        ('<tool_call>{"name": "stock", "argu', "stop", [], "8 ropes."),
        (CALL, "length", [], None),
    ],
)
def test_our_agent_runs_a_whole_one(text, finish_reason, counted, output):
    @action(read_only=True)
    def stock(item: str) -> int:
        items.append(item)
        return 8

    items = []
    with ScriptedModel(
        [Reply(text=text, verbatim=True, finish_reason=finish_reason), say("8 ropes.")]
    ) as model:
        result = ReActAgent(LLM("scripted", api_base=model.base_url), [stock]).run("How much rope?")
    assert (items, result.output) == (counted, output)
