"""`Toolkit.answer` on plain dicts, and the tool formats. `tests/protocols` has the real SDKs."""

import copy
import json
import threading

import pytest

from portact import ActionOutput, BaseAction, Media, SafeReactAgent, Toolkit, action
from portact.errors import DefinitionError, ModelError


@action
def add(a: int, b: int = 1) -> int:
    """Add."""
    return a + b


KIT = Toolkit([add])
SCHEMA = add.as_openai_tool()["function"]["parameters"]
NAMED = {"name": "add", "description": "Add."}


def chat(*calls, finish_reason="tool_calls", **message):
    asked = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant", "tool_calls": asked, **message}
    return {"choices": [{"message": message, "finish_reason": finish_reason}]}


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        ("openai_responses", {"type": "function", **NAMED, "parameters": SCHEMA, "strict": False}),
        ("anthropic", {**NAMED, "input_schema": SCHEMA}),
        ("gemini", {"function_declarations": [{**NAMED, "parameters_json_schema": SCHEMA}]}),
        ("bedrock", {"toolSpec": {**NAMED, "inputSchema": {"json": SCHEMA}}}),
    ],
)
def test_each_format_has_its_protocols_shape(name, tool):
    assert add.as_tool(name) == tool
    assert KIT.as_tools(name) == [tool]
    assert Toolkit([]).as_tools(name) == []


def test_strict_mode_follows_the_formats_own_provider():
    assert add.as_tool("openai_responses", strict=True)["parameters"]["required"] == ["a", "b"]
    assert add.as_tool("anthropic", strict=True)["input_schema"]["required"] == ["a"]
    assert add.as_tool("bedrock", strict=True)["toolSpec"]["strict"] is True
    with pytest.raises(DefinitionError, match="no strict mode"):
        add.as_tool("gemini", strict=True)
    with pytest.raises(DefinitionError, match="anthropic takes at most 20"):
        Toolkit([add.with_options(name=f"add{n}") for n in range(21)]).as_tools("anthropic", strict=True)


def test_gemini_gets_one_tool_with_legal_parameter_names():
    page = BaseAction.from_schema("page", "", {"properties": {"page-size": {"type": "integer"}}}, dict)
    [tool] = Toolkit([add, page]).as_tools("gemini")
    assert list(tool["function_declarations"][1]["parameters_json_schema"]["properties"]) == ["page_size"]


def test_the_messages_are_json_and_the_reply_is_not_changed():
    reply = chat(("c1", "add", '{"a": 2}'), content=None, annotations=[], audio={"id": "a1", "data": "AAAA"})
    before = copy.deepcopy(reply)
    asked, result = json.loads(json.dumps(KIT.answer(reply)))
    assert (asked.keys(), asked["audio"]) == ({"role", "tool_calls", "audio"}, {"id": "a1"})
    assert result == {"role": "tool", "tool_call_id": "c1", "content": "3"}
    assert reply == before


def test_missing_and_repeated_ids_are_replaced():
    asked, *results = KIT.answer(chat(*((id, "add", '{"a": 1}') for id in ("", "c1", "c1"))))
    ids = [call["id"] for call in asked["tool_calls"]]
    assert len(set(ids)) == 3 and all(ids)
    assert [result["tool_call_id"] for result in results] == ids


def test_broken_arguments_fail_and_go_back_as_valid_json():
    asked, result = KIT.answer(chat(("c1", "add", '{"a": 1')))
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"INVALID_JSON": '{"a": 1'}
    assert "not valid JSON" in result["content"]


def test_a_whole_chat_reply_needs_no_finish_reason():
    assert KIT.answer(chat(("c1", "add", '{"a": 1}'), finish_reason=None))[-1]["content"] == "2"


def test_the_word_that_litellm_replaced_counts():
    reply = chat(("c1", "add", '{"a": 1}'))
    reply["choices"][0]["provider_specific_fields"] = {"native_finish_reason": "MAX_TOKENS"}
    assert "Not run" in KIT.answer(reply)[-1]["content"]


@pytest.mark.parametrize(("native", "result"), [("max_tokens", "Error: Not run"), ("FINISHED", "2")])
def test_a_gateways_word_from_upstream_counts_if_it_is_known_to_be_bad(native, result):
    reply = chat(("c1", "add", '{"a": 1}'))
    reply["choices"][0]["native_finish_reason"] = native
    assert KIT.answer(reply)[-1]["content"].startswith(result)


def test_an_error_in_place_of_a_reply_is_the_providers():
    with pytest.raises(ModelError, match="Out of credit") as raised:
        KIT.answer({"error": {"code": 402, "message": f"Out of credit: sk-{'a' * 20}"}})
    assert "sk-a" not in str(raised.value)


def test_a_custom_tool_call_gets_a_failure():
    reply = chat()
    reply["choices"][0]["message"]["tool_calls"] = [
        {"id": "c1", "type": "custom", "custom": {"name": "shell", "input": "ls"}}
    ]
    assert "no tool called 'shell'" in KIT.answer(reply)[-1]["content"]


@pytest.mark.parametrize(("status", "output"), [("completed", "2"), ("incomplete", "Error: Not run")])
def test_a_responses_call_has_its_own_status_and_caller(status, output):
    caller = {"type": "program", "caller_id": "p1"}
    item = {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a": 1}'}
    result = KIT.answer({"status": "completed", "output": [{**item, "status": status, "caller": caller}]})[-1]
    assert result["output"].startswith(output) and result["caller"] == caller


def test_blank_text_is_not_sent_back_to_claude():
    use = {"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 1, "b": None}}
    asked, _ = KIT.answer({"content": [{"type": "text", "text": "\n\n"}, use], "stop_reason": "tool_use"})
    assert asked["content"] == [use]


def test_reads_run_side_by_side_and_effects_in_order():
    barrier, done = threading.Barrier(2), []

    @action(read_only=True)
    def read() -> int:
        barrier.wait(20)
        return len(done)

    @action
    def write(n: int) -> None:
        done.append(n)

    asked = [("write", '{"n": 1}'), ("read", "{}"), ("read", "{}"), ("write", '{"n": 2}')]
    messages = Toolkit([read, write]).answer(chat(*((f"c{n}", *each) for n, each in enumerate(asked))))
    assert ([message["content"] for message in messages[1:]], done) == (["null", "1", "1", "null"], [1, 2])


def test_an_artifact_is_not_shown():
    @action
    def draw() -> ActionOutput:
        return ActionOutput("draw", Media(b"picture", "image/png"), artifact=True)

    assert len(Toolkit([draw]).answer(chat(("c1", "draw", "")))) == 2


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": []},
        {"promptFeedback": {"blockReason": "SAFETY"}},
        {"candidates": [{"content": {"parts": [{"text": "A piece of a stream"}]}}]},
        {"status": "queued", "output": []},
        {"output": {}, "stopReason": "a_word_of_next_year"},
    ],
)
def test_a_reply_with_no_good_ending_is_no_answer(reply):
    with pytest.raises(ModelError, match="no answer"):
        KIT.answer(reply)


def test_a_malformed_reply_runs_nothing():
    with pytest.raises(ModelError, match="cannot be read"):
        KIT.answer({"content": [{"type": "tool_use", "name": "add"}], "stop_reason": "tool_use"})


@pytest.mark.parametrize(
    "thing",
    [
        None,
        "Hello",
        chat(("c1", "add", "{}"))["choices"][0]["message"],
        {"choices": [{"delta": {"content": "He"}}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Hi"}]},
        {"stream": iter(())},
    ],
)
def test_anything_but_a_whole_reply_is_refused(thing):
    with pytest.raises(DefinitionError, match="no whole reply"):
        KIT.answer(thing)


def test_a_bedrock_stream_is_refused_with_a_remedy_that_boto3_has():
    with pytest.raises(DefinitionError, match="Call converse, or join"):
        KIT.answer({"stream": iter(()), "ResponseMetadata": {}})


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_result_has_a_text_but_is_no_answer(blank):
    quiet = BaseAction.from_schema("quiet", "", {}, lambda: blank)
    assert (quiet.invoke().text, quiet.invoke().output_value) == ("(no output)", blank)
    assert SafeReactAgent(lambda query: quiet.invoke().text).run("Go.").stop_reason == "empty_answer"
