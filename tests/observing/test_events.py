import asyncio
import math
import threading
from dataclasses import replace
from itertools import groupby

import pytest

from portact import LLM, ReActAgent, SafeReactAgent, action
from portact.events import FallbackStarted, Finished, TextArrived, ToolEnded, ToolStarted
from portact.testing import Reply, call, say, turns

ANSWER = "Seven squared is forty-nine."
SCRIPTS = {
    "answer": turns(call("square", number=7), say(ANSWER)),
    "bad arguments": turns(call("square", number="many"), say(ANSWER)),
    "loop": turns(call("square", number=7)),
    "refused": turns(Reply(status=401, text="No.")),
    "cut off": turns(replace(say(ANSWER), finish_reason="length")),
}


@action
def square(number: int) -> int:
    """Square a number."""
    return number * number


def sorry(query):
    return "Sorry."


def plain(events):
    """What a reader takes from each event. Text is joined, as its pieces depend on the protocol."""
    for kind, group in groupby(events, type):
        if kind is TextArrived:
            yield "TextArrived", "".join(event.text for event in group)
            continue
        for event in group:
            match event:
                case ToolStarted(call) | ToolEnded(call):
                    said = call.name, call.arguments, call.status, call.result
                case Finished(result):
                    said = result.status, result.stop_reason, result.output
                case _ if hasattr(event, "step"):
                    said = event.step.text, event.step.calls
                case _:
                    said = getattr(event, "reason", None) or event.model
            yield kind.__name__, said


def collected(guard, how):
    async def awaited():
        return [event async for event in guard.astream("Square 7.")]

    if how == "on_event":
        guard.run("Square 7.", on_event=(events := []).append)
        return events
    return list(guard.stream("Square 7.")) if how == "stream" else asyncio.run(awaited())


@pytest.mark.parametrize("how", ["stream", "astream", "on_event"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_agent_gives_the_same_events(script, how, frameworks, model):
    model.play(SCRIPTS[script])
    agents = [framework.agent([square], model.endpoint) for framework in frameworks]
    agents.append(ReActAgent(LLM("gpt-4o", api_base=model.base_url), [square]))
    first, *others = (list(plain(collected(SafeReactAgent(a, fallback=sorry), how))) for a in agents)
    assert first[0] == ("ModelRequested", "gpt-4o")
    for other in others:
        assert other == first


def test_a_healthy_run_reads_in_order(harness, model):
    model.play(SCRIPTS["answer"])
    events = collected(SafeReactAgent(harness.agent([square], model.endpoint)), "stream")
    kinds = [kind for kind, _ in plain(events) if kind != "TextArrived"]
    assert kinds == [
        *("ModelRequested", "ModelReplied", "ToolStarted", "ToolEnded"),
        *("ModelRequested", "ModelReplied", "Finished"),
    ]
    assert "".join(event.text for event in events if isinstance(event, TextArrived)) == ANSWER


def test_a_fallback_says_that_it_replaces_the_text(framework, model):
    model.play([say(ANSWER)])
    guard = SafeReactAgent(framework.build([], model.endpoint), accept=lambda result: False, fallback=sorry)
    shown = [""]
    for event in guard.stream("Square 7."):
        if isinstance(event, FallbackStarted):
            shown.append("")
        elif isinstance(event, TextArrived):
            shown[-1] += event.text
    assert shown == [ANSWER, "Sorry."]


def test_a_listener_that_fails_breaks_nothing(framework, model, caplog):
    model.play(SCRIPTS["answer"])
    result = SafeReactAgent(framework.agent([square], model.endpoint)).run(
        "Square 7.", on_event=lambda _: 1 / 0
    )
    assert (result.status, result.output) == ("answered", ANSWER)
    assert "A listener failed on ToolStarted" in caplog.text


def test_closing_the_stream_stops_the_run_and_starts_no_fallback(framework, model):
    model.play([Reply(delay=math.inf)])
    fell_back = threading.Event()
    guard = SafeReactAgent(
        framework.build([], model.endpoint), timeout=0.3, fallback=lambda _: fell_back.set()
    )
    events = guard.stream("Square 7.")
    next(events)
    events.close()
    assert not fell_back.wait(0.5)


def test_a_call_of_an_unknown_tool_starts_nothing(harness, model):
    model.play([call("missing"), say("Sorry.")])
    assert SafeReactAgent(harness.agent([], model.endpoint)).run("Go.").tool_calls == []
