import io
import re

import pytest
from rich.console import Console

from portact import LLM, DefinitionError, ReActAgent, SafeReactAgent, action, events
from portact.testing import Reply, ScriptedModel, call, say
from portact.types.records import ToolCall
from portact.view import RunView, watch

HOSTILE = "[/bold][link=x]:smile:\x1b]0;title\x07"


@action(read_only=True)
def echo(text: str) -> str:
    return text


def terminal(is_terminal=False):
    return Console(file=io.StringIO(), width=200, force_terminal=is_terminal, _environ={"TERM": "xterm"})


def lines(console):
    shown = console.file.getvalue().splitlines()
    return [" ".join(re.sub(r"^ *\d+\.\ds ", "", line).split()) for line in shown]


def agent(model):
    return ReActAgent(LLM("m", api_base=model.base_url), [echo])


def test_steps_tokens_and_cost():
    console = terminal()
    with ScriptedModel([call("echo", text="hi"), say("Done.")]) as model:
        result = watch(SafeReactAgent(agent(model), prices=(10, 100)).stream("Go"), console)
    assert result.output == "Done."
    assert lines(console) == [
        "model m, 110 tokens",
        'call echo {"text":"hi"}',
        "ok echo hi",
        "model m, 110 tokens Done.",
        "answered 2 steps, 220 tokens, $0.0040",
        "Done.",
    ]


def test_a_fallback_plainly_replaces_the_text_so_far():
    console = terminal()
    with ScriptedModel([Reply(text="Half an ans", finish_reason="length")]) as model:
        watch(SafeReactAgent(agent(model), fallback=lambda query: "Whole.").stream("Go"), console)
    stopped, dropped, fallback, *_, answer = lines(console)[1:]
    assert stopped.startswith("stopped truncated")
    assert dropped == "dropped The fallback's answer replaces: Half an ans"
    assert fallback.endswith("takes over")
    assert answer == "Whole."


@pytest.mark.parametrize("is_terminal", [False, True])
def test_model_and_tool_text_stays_text(is_terminal):
    console = terminal(is_terminal)
    with ScriptedModel([call("echo", text=HOSTILE), say(HOSTILE)]) as model, RunView(console) as view:
        agent(model).run("Go", on_event=view)
    shown = console.file.getvalue()
    assert shown.count("[/bold][link=x]:smile:\\x1b]0;title\\x07") >= 3
    assert "\x1b]" not in shown
    assert "\x07" not in shown


def test_a_terminal_shows_the_text_and_what_is_awaited_before_the_end():
    console = terminal(True)
    with RunView(console) as view:
        view(events.ModelRequested("slow-model"))
        view(events.TextArrived("So far"))
        view._live.refresh()
        assert re.search(r"So far.*slow-model.*0 steps", console.file.getvalue(), re.DOTALL)
    assert console.file.getvalue().count("\x1b[?25h") == 1  # The cursor is back.


def test_a_tool_that_never_returned_is_named():
    console = terminal()
    view = RunView(console)
    view(events.ToolStarted(ToolCall(name="pay", arguments={})))
    view(events.Stopped("timeout", TimeoutError()))
    assert lines(console)[1:] == ["unknown pay It has not returned.", "stopped timeout TimeoutError"]


def test_events_with_no_end_are_refused():
    with pytest.raises(DefinitionError, match="whole"):
        watch([], terminal())
