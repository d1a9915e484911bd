"""A framework may hand back a tool's exception, in words, as its answer."""

import pytest

from portact import SafeReactAgent
from portact.adapter import Driver, Job, Outcome


@pytest.mark.parametrize(
    ("word", "stop_reason"),
    [
        (str, "error"),
        (repr, "error"),
        (lambda error: f"OSError: {error}", "error"),
        (lambda error: "Try the other scales.", None),
    ],
)
def test_an_exception_in_words_is_no_answer(monkeypatch, word, stop_reason):
    class EndsOnItsTool(Driver):
        def job(self, run, question, wait):
            def work():
                error = OSError("The scales are broken.")
                run.tool_raised(run.before_tool("weigh", {}), error)
                return Outcome(word(error))

            return Job(work)

    monkeypatch.setattr("portact.guard.safe_agent.driver_for", EndsOnItsTool)
    assert SafeReactAgent(object()).run("Weigh it.").stop_reason == stop_reason
