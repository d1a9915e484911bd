"""Record and replay on each framework's own client for every protocol."""

import asyncio
import json
from dataclasses import replace

import pytest

from benchmarks.protocol_matrix import APART, FRAMEWORKS
from portact import SafeReactAgent, action
from portact.testing import (
    PROTOCOLS,
    ReplayError,
    Reply,
    ScriptedModel,
    call,
    calls,
    harnesses,
    record,
    replay,
    say,
)
from portact.testing.protocols import event_stream
from portact.testing.recording.call_ids import answered_call, renumbered
from tests.protocols.replaying import check_replay
from tests.protocols.sdks import SDKS

KEY = "sk-proj-Abc123Def456Ghi789Jkl012Mno345Pqr678"
PAIRS = [(name, each) for name in FRAMEWORKS for each in PROTOCOLS if each not in APART.get(name, ())]
QUICK = [("pydantic_ai", "gemini"), ("pydantic_ai", "bedrock"), ("smolagents", "gemini")]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("unused")]) as served:
        yield served


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize(
    ("framework", "protocol"),
    [pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow) for pair in PAIRS],
)
def test_a_run_is_replayed_with_no_request_and_no_effect(framework, protocol, tape):
    check_replay(framework, protocol, tape)


def test_made_up_ids_hide_no_real_difference(model, tape):
    @action
    def count(bay: int) -> int:
        """Count crates."""
        return 49

    harness = harnesses("pydantic_ai")[0]
    agent = harness.agent([count], model.endpoint_for("gemini"))
    model.play([call("count", bay=7), say("49.")])
    with record(tape):
        harness.ask(agent, "How many?")
    tape.write_text(tape.read_text().replace('"return_value": "49"', '"return_value": "50"'))
    with pytest.raises(ReplayError, match=r'functionResponse.*\n  recorded: "50"'), replay(tape):
        harness.ask(agent, "How many?")


def test_only_the_ids_of_calls_are_renumbered():
    def body(first, second, answered, order="A-1"):
        asked = [
            {"functionCall": {"id": each, "name": "f", "args": {"id": order, "name": "x"}}}
            for each in (first, second)
        ]
        return renumbered([*asked, {"functionResponse": {"id": answered, "name": "f"}}])

    assert body("a", "b", "a") == body("y", "x", "y")
    assert body("a", "b", "a") != body("y", "x", "x")
    assert body("a", "b", "a") != body("a", "b", "a", order="A-2")


def test_a_result_is_known_in_every_protocol():
    results = [
        {"role": "tool", "tool_call_id": "a"},
        {"type": "function_call_output", "call_id": "a"},
        {"type": "tool_result", "tool_use_id": "a"},
        {"functionResponse": {"id": "a"}},
        {"toolResult": {"toolUseId": "a"}},
    ]
    assert set(map(answered_call, results)) == {"a"}
    assert answered_call({"functionResponse": {"name": "count"}})
    assert answered_call({"type": "function_call", "call_id": "a"}) == ""


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_key_that_is_streamed_in_pieces_is_masked_and_the_stream_replays(model, protocol, tape):
    sdk = SDKS[protocol](model.endpoint_for(protocol))
    model.play([replace(call("count", note=f"Use {KEY} now."), text=f"The key is {KEY}, you know.")])
    with record(tape):
        assert KEY in sdk.ask(stream=True).text
    assert not any(KEY[start : start + 8] in tape.read_text() for start in range(8, len(KEY) - 8))
    with replay(tape):
        got = sdk.ask(stream=True)
    assert (got.text, got.calls) == ("The key is [key], you know.", [("count", {"note": "Use [key] now."})])
    assert len(model.requests) == 1


def test_boto3_gets_its_own_error_again_and_no_credential_is_recorded(model, tape):
    endpoint = replace(model.endpoint_for("bedrock"), api_key="a-secret-access-key-of-ours")
    sdk = SDKS["bedrock"](endpoint)
    model.play([Reply(status=429, text="Slow down.")])
    for block in (record, replay):
        with block(tape), pytest.raises(sdk.client.exceptions.ThrottlingException, match="Slow down"):
            sdk.ask()
    assert len(model.requests) == 1
    assert "Signature" not in tape.read_text() and endpoint.api_key not in tape.read_text()


def test_boto3_reads_a_replayed_body_that_it_leaves_to_the_caller(model, tape):
    client = model.endpoint_for("bedrock").bedrock_client()
    model.play([Reply(body={"content": "Hello."})])
    for block in (record, replay):
        with block(tape):
            asked = json.dumps({"messages": []})
            body = client.invoke_model(modelId="m", body=asked, contentType="application/json")["body"]
            assert json.loads(body.read(5) + body.read()) == {"content": "Hello."}
    assert len(model.requests) == 1


def test_frames_are_read_up_to_one_that_is_not_whole():
    data = event_stream.frame({":event-type": "a"}, b"1") + event_stream.frame({}, b"2")
    assert list(event_stream.frames(data)) == [({":event-type": "a"}, b"1"), ({}, b"2")]
    assert list(event_stream.frames(data[:-1])) == [({":event-type": "a"}, b"1")]


def test_googles_async_client_is_on_aiohttp_again_after_the_block(model, tape):
    """This pins the private names that `google_on_httpx` reads."""
    client = SDKS["gemini"](model.endpoint_for("gemini")).client

    async def ask():
        return (await client.aio.models.generate_content(model="gemini-3.5-flash", contents="Hello.")).text

    async def three_times():
        with record(tape):
            recorded = await ask()
        with replay(tape):
            replayed = await ask()
        assert client._api_client._use_aiohttp()
        live = await ask()
        await client.aio.aclose()
        return recorded, replayed, live

    model.play([say("one"), say("two")])
    assert asyncio.run(three_times()) == ("one", "one", "two")


class TestAgnosOwnTools:
    @pytest.mark.parametrize("guarded", [False, True], ids=["bare", "guarded"])
    def test_no_kind_of_tool_runs_again(self, model, tape, guarded):
        ran = []

        def plain(bay: int, run_context=None) -> dict:
            ran.append("plain")
            return {"bay": bay, "has_context": run_context is not None}

        def generator(bay: int):
            ran.append("generator")
            yield from ("a", "b")

        def failing(bay: int) -> str:
            ran.append("failing")
            raise RuntimeError("the scanner is offline")

        async def coroutine(bay: int) -> str:
            ran.append("coroutine")
            return "c"

        async def async_generator(bay: int):
            ran.append("async_generator")
            yield "d"

        tools = [plain, generator, failing, *([coroutine, async_generator] if guarded else [])]
        harness = harnesses("agno")[0]
        agent = harness.build(tools, model.endpoint)
        asked = calls(*(call(tool.__name__, bay=7) for tool in tools))
        model.play([asked, lambda request: say("|".join(request.results))])
        answers = []
        for block in (record, replay):
            with block(tape):
                answers.append(
                    SafeReactAgent(agent).run("Go.").output if guarded else harness.ask(agent, "Go.")
                )
        first, *others = answers[0].split("|")
        assert first.lower().endswith("true}")
        assert others == ["ab", "the scanner is offline", "c", "d"][: len(others)]
        assert answers[0] == answers[1]
        assert (len(ran), len(model.requests)) == (len(tools), 2)

    @pytest.mark.slow
    def test_a_team_hands_over_again_and_its_members_tool_does_not_run(self, model, tape):
        from agno.team import Team

        ran = []

        def count(bay: int) -> int:
            ran.append(bay)
            return 49

        member = harnesses("agno")[0].build([count], model.endpoint, id="counter", name="counter")
        team = Team(members=[member], model=member.model, telemetry=False)
        handing_over = call("delegate_task_to_member", member_id="counter", task="Count.")
        model.play([handing_over, call("count", bay=7), say("49."), say("There are 49.")])
        for block in (record, replay):
            with block(tape):
                result = SafeReactAgent(team, max_steps=10).run("How many?")
            assert (result.output, result.usage.requests) == ("There are 49.", 4)
        assert (ran, len(model.requests)) == ([7], 4)
