"""The program that wrote `released.jsonl`, when it was run with the code of commit 1df8dc4.

It uses only public names, so that today's code can run it again against that recording.
"""

import sys
import time

from portact import LLM, ActionOutput, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.testing import ScriptedModel, call, record, say

effects = []


@action
def weigh(parcel: int) -> int:
    """Weigh a parcel."""
    effects.append("weigh")
    return parcel * 2


@action
def grade() -> ActionOutput:
    """Grade the parcel."""
    effects.append("grade")
    return ActionOutput("grade", {"class": "B"}, grade=2, note="By eye.")


@action
def collect() -> list:
    """Gather other actions' outputs."""
    return [grade.invoke(), weigh.invoke({"parcel": "heavy"})]


@action(timeout=0.05)
def ship() -> str:
    """Ship the parcel."""
    effects.append("ship")
    time.sleep(0.5)
    return "Shipped."


def runs(base_url):
    llm = LLM("openai/gpt-4o", api_base=base_url, api_key="none")

    @action
    def ask_clerk(question: str) -> str:
        """Ask the clerk."""
        return ReActAgent(llm, [weigh]).run(question).output

    @action
    def audit() -> dict:
        """Have the parcel weighed again."""
        return {"audit": RouterAgent([Route(weigh, match=r"(?P<parcel>\d+)")]).run("Weigh 4.")}

    return {
        "nested": ReActAgent(llm, [ask_clerk]).run("Ask what parcel 3 weighs."),
        "output": RouterAgent([Route(grade, match="Grade")]).run("Grade it."),
        "outputs": RouterAgent([Route(collect, match="Collect")]).run("Collect them."),
        "whole output": SafeReactAgent(lambda query: [grade.invoke(), weigh.invoke()]).run("Grade it."),
        "result": RouterAgent([Route(audit, match="Audit")]).run("Audit it."),
        "unknown": ReActAgent(llm, [ship]).run("Ship it."),
        "secret": RouterAgent([], default=lambda query: {"db_password": "a b"}).run("Use token=abc."),
    }


if __name__ == "__main__":
    nested = [
        call("ask_clerk", question="Weigh 3."),
        call("weigh", parcel=3),
        say("6 kg."),
        say("It is 6 kg."),
    ]
    with ScriptedModel([*nested, call("ship"), say("I cannot tell.")]) as model, record(sys.argv[1]):
        for name, result in runs(model.base_url).items():
            print(name, result, [(each.name, each.status) for each in result.tool_calls])
