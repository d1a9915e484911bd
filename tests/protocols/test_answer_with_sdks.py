"""`Toolkit.answer` and the tool formats, through each provider's own SDK."""

import asyncio
import json
from base64 import b64encode, urlsafe_b64encode
from dataclasses import replace
from functools import cache
from typing import Literal

import pytest
from pydantic import BaseModel

from portact import ActionContext, ActionError, Media, SafeReactAgent, Toolkit, action
from portact.errors import ModelError
from portact.stores import MemoryStore
from portact.testing import ScriptedModel, call, calls, say, turns
from tests.protocols.loops import SDKS, Anthropic, Chat, Gemini, Responses

pytestmark = pytest.mark.slow

PNG, PDF, ZIP = b"\x89PNG\xff\xfe\xfb picture", b"%PDF-1.4 document", b"PK archive"
refunds = []


class Box(BaseModel):
    kg: float
    inside: list["Box"] = []


@action
def refund(order: int, context: ActionContext) -> str:
    """Refund an order."""
    if order == 13:
        raise ActionError("No order 13.")
    refunds.append((order, context.deps, context.call_id))
    return f"Refunded {order}."


@action(read_only=True)
def blank(box: Box | None = None, deg: Literal[90, 180] = 90) -> str:
    return " \n"


@action(read_only=True)
def files() -> list:
    """Fetch files."""
    return [Media(PNG, "image/png"), Media(PDF, "application/pdf", "a.pdf"), Media(ZIP, "application/zip")]


KIT = Toolkit([refund, blank, files])


@pytest.fixture(scope="module")
def server():
    with ScriptedModel([say("Done.")], check_history=True) as model:
        model.client_of = cache(lambda sdk: sdk(model.endpoint_for(sdk.protocol)))
        yield model


@pytest.fixture
def model(server):
    refunds.clear()
    return server


@pytest.fixture(params=SDKS, ids=lambda sdk: sdk.__name__)
def sdk(request, model):
    return model.client_of(request.param)


def loop(sdk, kit=KIT, *, ask=None, answer=None, **options):
    messages, tools = [sdk.opening], kit.as_tools(sdk.protocol)
    while new := (answer or kit.answer)((ask or sdk.ask)(messages, tools), **options):
        messages += new
    return messages


@pytest.mark.parametrize("way", ["object", "dict", "async"])
def test_a_loop_runs_each_call_and_sends_the_thinking_back(model, sdk, way):
    asking = replace(calls(call("refund", order=7), call("blank"), call("refund", order=8)), thinking="Hm.")
    model.play([asking, say("Done.")])
    answers = {
        "dict": lambda reply, **options: KIT.answer(sdk.as_dict(reply), **options),
        "async": lambda reply, **options: asyncio.run(KIT.aanswer(reply, **options)),
    }
    loop(sdk, answer=answers.get(way), deps="ana")
    first, second = model.requests
    assert list(first.tools) == ["refund", "blank", "files"]
    assert second.results == ["Refunded 7.", "(no output)", "Refunded 8."]
    assert asking.signature in json.dumps(second.body)
    assert [(order, deps) for order, deps, _ in refunds] == [(7, "ana"), (8, "ana")]
    assert "null" not in json.dumps([second.body.get(key, []) for key in ("messages", "input", "contents")])


def test_the_action_gets_the_models_call_id(model, sdk):
    model.play([replace(call("refund", order=7), call_id="abc123xyz"), say("Done.")])
    loop(sdk)
    assert refunds == [(7, None, "abc123xyz")]


def test_a_failure_is_marked_as_the_protocol_marks_it(model, sdk):
    model.play([calls(call("refund", order=13), call("refund", order=7), call("nothing")), say("Done.")])
    last = json.dumps(loop(sdk)[2:])
    marks = {"anthropic": '"is_error": true', "gemini": '"error":', "bedrock": '"status": "error"'}
    assert last.count(marks.get(sdk.protocol, '"Error: ')) == 2
    assert "No order 13." in last and "There is no tool called 'nothing'" in last


@pytest.mark.parametrize("ending", ["cut_off", "filtered", "failed"])
def test_no_call_of_a_reply_that_ended_badly_runs(model, sdk, ending):
    model.play([replace(call("refund", order=7), ending=ending), say("Done.")])
    loop(sdk)
    assert refunds == []
    assert "Not run" in model.requests[1].results[0]


@pytest.mark.parametrize("ending", ["cut_off", "filtered", "refused", "failed"])
def test_text_that_ended_badly_is_no_answer(model, sdk, ending):
    model.play([replace(say("It is"), ending=ending)])
    with pytest.raises(ModelError, match="no answer"):
        loop(sdk)


@pytest.mark.parametrize("kind", [Chat, Responses, Anthropic])
def test_the_final_reply_of_a_stream_goes_back_without_the_sdks_own_fields(model, kind):
    sdk = model.client_of(kind)
    model.play([replace(call("refund", order=7), text="One moment.", thinking="Hm."), say("Done.")])
    strict = Toolkit([refund]).as_tools(sdk.protocol, strict=True)
    loop(sdk, ask=lambda messages, _: sdk.stream(messages, strict))
    assert model.requests[1].results == ["Refunded 7."]
    assert "parsed" not in json.dumps(model.requests[1].body)


@pytest.mark.parametrize("kind", [Chat, Anthropic])
def test_no_call_of_a_stream_that_broke_off_runs(model, kind):
    sdk = model.client_of(kind)
    model.play([replace(call("refund", order=7), ending="unfinished"), say("Done.")])
    loop(sdk, ask=sdk.stream)
    assert (refunds, len(model.requests)) == ([], 2)


@pytest.mark.parametrize("ending", ["cut_off", "unfinished"])
def test_arguments_that_anthropics_sdk_has_completed_do_not_run(model, ending):
    sdk = model.client_of(Anthropic)
    model.play([replace(call("refund", '{"order": 12'), ending=ending), say("Done.")])
    messages = loop(sdk, ask=sdk.stream)
    assert messages[1]["content"][-1]["input"] == {"order": 12}
    assert refunds == [] and "Not run" in model.requests[1].results[0]


def test_what_the_provider_ran_itself_is_only_sent_back(model, sdk):
    model.play([replace(call("refund", order=7), web_search="refund rules"), say("Done.")])
    loop(sdk)
    assert model.requests[1].results == ["Refunded 7."]


def test_a_paused_turn_is_sent_back_to_go_on(model):
    model.play([replace(say("Searching."), finish_reason="pause_turn"), say("Done.")])
    messages = loop(model.client_of(Anthropic))
    assert messages[1:] == [{"role": "assistant", "content": [{"type": "text", "text": "Searching."}]}]


def test_files_are_shown_where_the_protocol_has_their_type(model, sdk):
    model.play([calls(call("files"), call("files")), say("Done.")])
    loop(sdk)
    sent = json.dumps(model.requests[1].body)

    def count(data):
        return max(sent.count(encode(data).decode()) for encode in (b64encode, urlsafe_b64encode))

    assert (count(PNG), count(PDF), count(ZIP)) == (2, 2, 0)
    assert "application/zip" in model.requests[1].results[0]


def test_policies_apply(model, sdk):
    approver = lambda request: request.deps == "boss"  # noqa: E731
    kit = Toolkit([refund], requires_approval=True, approver=approver, idempotency_key="order")
    for deps in ("clerk", "boss", "boss"):
        model.play([call("refund", order=7), say("Done.")])
        loop(sdk, kit, deps=deps)
    assert [deps for _, deps, _ in refunds] == ["boss"]


def test_a_guard_around_the_loop_sees_its_calls(model, sdk):
    model.play([call("refund", order=7)])
    result = SafeReactAgent(lambda query: loop(sdk), max_tool_calls=2, fallback=lambda query: "Sorry.").run(
        "Go.", deps="ana"
    )
    assert (result.output, result.stop_reason) == ("Sorry.", "max_tool_calls")
    assert [deps for _, deps, _ in refunds] == ["ana", "ana"]


def test_a_guard_with_a_store_pauses_the_loop_for_approval(model, sdk):
    model.play(turns(call("refund", order=7), say("Done.")))
    kit = Toolkit([refund], requires_approval=True)
    guard = SafeReactAgent(lambda query: f"{len(loop(sdk, kit))} messages", store=MemoryStore())
    paused = guard.run("Go.")
    assert (paused.status, refunds) == ("paused", [])
    assert (guard.resume(paused.token, True).status, len(refunds)) == ("answered", 1)


def test_geminis_openapi_form_is_taken_by_its_sdk(model):
    sdk = model.client_of(Gemini)
    model.play([call("blank", deg="180"), say("Done.")])
    loop(sdk, ask=lambda messages, _: sdk.ask(messages, KIT.as_tools("gemini", provider="gemini")))
    assert '"enum": ["90", "180"]' in json.dumps(model.requests[0].body)
    assert model.requests[1].results == ["(no output)"]
