"""The fault matrix, with plain tools and default client settings, and replies that are odder still."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from benchmarks.fault_matrix import FALLBACK, cell
from portact.testing import FAULTS, Fault, Reply, call, calls, harnesses, say, turns

AGENTS = [each for each in harnesses("smolagents", "langchain", "pydantic_ai") if "Code" not in each.name]
# Why the guard may fall back. `None` is the agent's own right answer, which some frameworks reach.
REASONS = {
    "Same call forever": {"loop"},
    "Two calls alternating": {"loop"},
    "Malformed JSON arguments, once": {None, "error"},
    "Tool raises, once": {None, "error"},
    "Tool hangs": {"timeout"},
    "Endpoint hangs": {"timeout"},
    "429 with Retry-After": {"timeout", "error"},
    "500": {"timeout", "error"},
    "401": {"error"},
    "Dropped in mid-body": {"timeout", "error"},
    "Empty choices": {"error"},
    "Empty final answer": {"empty_answer"},
    "Answer cut off": {"truncated"},
    "10 MB tool result": {"error"},
}


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_every_cell_ends_in_the_right_answer_or_the_fallback(fault):
    reasons = REASONS.get(fault.name, {None})
    assert not fault.recoverable or reasons == {None}

    def results(harness):
        with cell(harness, fault) as tried:
            guard = tried.guard(timeout=0.5 if "timeout" in reasons else 60)
            return guard.run(Fault.QUERY), asyncio.run(guard.arun(Fault.QUERY))

    with ThreadPoolExecutor(len(AGENTS)) as pool:
        for harness, pair in zip(AGENTS, pool.map(results, AGENTS), strict=True):
            for result in pair:
                assert result.stop_reason in reasons, (harness, result)
                assert result.output == (FALLBACK if result.stop_reason else Fault.ANSWER), (harness, result)


def test_the_matrix_has_72_cells():
    assert len(FAULTS) * len(AGENTS) == 72


def _completion(message, finish_reason="stop", **more):
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    envelope = {"id": "x", "object": "chat.completion", "created": 1, "model": "gpt-4o"}
    return Reply(body={**envelope, "choices": [choice], **more})


def _calling(**function):
    made = {"id": "c1", "type": "function", "function": function}
    return _completion({"role": "assistant", "content": None, "tool_calls": [made]}, "tool_calls")


NO_ANSWER = {
    "a page, not a completion": Reply(body="<html>Bad gateway</html>"),
    "an error with status 200": Reply(body={"error": {"message": "overloaded"}}),
    "no message": _completion(None),
    "no content": _completion({"role": "assistant", "content": None}),
    "a refusal": _completion({"role": "assistant", "content": None, "refusal": "No."}),
    "a call with no name": _calling(name=None, arguments="{}"),
    "a call with no arguments": _calling(name="count_crates", arguments=None),
    "arguments that are a list": call("count_crates", "[7]"),
    "an unknown tool for ever": call("count_boxes", bay=7),
    "blank space": say(" \n"),
    "a filtered answer": replace(say("Bay 7"), finish_reason="content_filter"),
    "a cut-off batch": replace(calls(call("count_crates", bay=7)), finish_reason="length"),
}


def test_no_odd_reply_passes_for_an_answer(build, model, guarded):
    guard = guarded(build(), max_steps=2)
    for name, reply in NO_ANSWER.items():
        model.play([reply])
        result = guard.run(Fault.QUERY)
        assert (result.status, result.output) == ("fallback", "spare"), name
        assert result.stop_reason != "timeout" and len(model.requests) <= 2, name


def test_one_call_id_for_the_whole_conversation_is_survived(build, model, guarded):
    asked = [replace(call("count_crates", bay=bay), call_id="call_0") for bay in (1, 2)]
    model.play(turns(*asked, lambda request: say(" and ".join(request.results))))
    assert guarded(build()).run(Fault.QUERY).output == "1 crates and 4 crates"


def test_a_passing_error_is_retried_within_one_step(build, model, guarded):
    model.play([Reply(status=503, text="Busy.", headers={"retry-after-ms": "1"}), say("49")])
    result = guarded(build(), max_steps=1).run(Fault.QUERY)
    assert (result.output, result.usage.requests, len(model.requests)) == ("49", 1, 2)
