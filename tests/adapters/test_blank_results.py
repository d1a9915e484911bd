"""Providers refuse a tool's result that is blank, so no framework sends one."""

import pytest

from portact import action
from portact.testing import ScriptedModel, call, harnesses, say

FRAMEWORKS = [
    "langchain",
    "pydantic_ai",
    "openai_agents",
    "llama_index",
    "google_adk",
    "agent_framework",
    "agno",
]


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_blank_result_is_sent_as_words(framework):
    @action
    def echo(text: str) -> str:
        """Give the text back."""
        return text

    for harness in harnesses(framework):
        with ScriptedModel([call("echo", text=""), call("echo", text=" \n"), say("Done.")]) as model:
            harness.ask(harness.agent([echo], model.endpoint), "Go.")
        assert ["(no output)" in result for result in model.requests[-1].results] == [True, True], (
            harness.name
        )
