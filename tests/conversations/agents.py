"""Every agent that the tests of conversations cover. portact's own get something like a harness."""

import json

from portact import PlanAndExecuteAgent, Route, RouterAgent
from portact.testing import harnesses, say
from tests.conversations.shop import in_turns, llm_for, own_agent

FRAMEWORKS = [
    *("smolagents", "langchain", "pydantic_ai", "openai_agents"),
    *("google_adk", "llama_index", "agno", "agent_framework"),
]
"""Those in the main environment. CrewAI and Strands are tested in `tests/apart`."""


class OwnHarness:
    framework = "portact"

    def __init__(self, name, agent, script=in_turns):
        self.name, self.agent, self.script = name, agent, script

    def __str__(self):
        return self.name


def _router(actions, endpoint):
    return RouterAgent([Route(own_agent(actions, endpoint), match=".")])


def _planner(actions, endpoint):
    return PlanAndExecuteAgent(llm_for(endpoint), actions)


def _as_a_plan(*turns):
    """A model that plans the calls as a chain, replans those that were skipped, and repeats the results."""

    def script(request):
        if "Plan the fewest steps" not in request.text:
            return say(request.messages[-1]["content"])
        reports = [line for line in request.text.splitlines() if line.startswith("Step ")]
        tried = {line.split()[1].rstrip(",") for line in reports if not line.endswith("was skipped.")}
        steps = []
        for number, turn in enumerate(turns):
            [(name, arguments)] = turn.calls
            if f"s{number}" not in tried:
                after = [step["id"] for step in steps[-1:]]
                steps.append({"id": f"s{number}", "action": name, "arguments": arguments, "after": after})
        return say(json.dumps({"steps": steps}))

    return script


OWN = [
    OwnHarness("ReActAgent", own_agent),
    OwnHarness("RouterAgent", _router),
    OwnHarness("PlanAndExecuteAgent", _planner, _as_a_plan),
]


def harness_named(framework, name):
    """The harness, with no other framework imported."""
    return next(
        each for each in (OWN if framework == "portact" else harnesses(framework)) if each.name == name
    )


def script_for(harness, *turns):
    """A model with no memory that makes the calls of `turns` in order, and answers with their results."""
    return getattr(harness, "script", in_turns)(*turns)
