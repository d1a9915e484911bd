"""The prompts of the planner and the writer. They are short, as small models follow long ones badly."""

from __future__ import annotations

from collections.abc import Iterable

from portact.agents.planning.plan import PlanResult
from portact.agents.planning.questions import MAX_RESULT_CHARS
from portact.agents.planning.step import PlanStep, input_steps
from portact.calls.spec import parameters_of
from portact.models.conversation import clipped
from portact.text.rendering import render
from portact.tools.action import BaseAction

# Small models copy an example, so its reference has no path, which they would use for any result.
_PLANNER = """Plan the fewest steps that do the user's task. \
Reply with only JSON: {"thought": <one sentence>, "steps": [...]}.
Never make up an id or any other value: take it from the task, or from an earlier step.
To pass step a's result as an argument, write {"$step": "a"}. \
If you know its keys, {"$step": "a", "path": "key.subkey"} passes a part of it.
Steps run in parallel. "after" lists the ids that a step must wait for.
Only if no action can do it, a step is {"id": "b", "question": <text>, "after": ["a"]}: \
a model answers it from those results.
The answer to the user is written afterwards, and needs no step.

For example, if there were actions find_book(title) and get_shelf(book_id), the plan for "Where is Emma?" is:
{"thought":"get_shelf answers it, and needs a book_id, which I lack and find_book gives from the title.",\
"steps":[{"id":"a","action":"find_book","arguments":{"title":"Emma"},"after":[]},\
{"id":"b","action":"get_shelf","arguments":{"book_id":{"$step":"a"}},"after":[]}]}

Actions:
"""
REPLAN = """Plan all that is left to do, and avoid what failed. \
A step that is done does not run again, and its result can be passed by its id. \
If nothing more can be done, give no steps."""
WRITER = "Answer the user from the results of the steps. If a step failed, say what could not be done."

_PREVIEW = 1_000


def planner(actions: Iterable[BaseAction]) -> str:
    """The planner's system prompt, which lists the actions."""
    lines = []
    for action in actions:
        schema = render(parameters_of(action).exported())
        lines.append(f"- {action.tool_name}: {action.tool_description} Arguments: {schema}")
    return _PLANNER + ("\n".join(lines) or "(none)")


def report(result: PlanResult, *, in_full: bool) -> list[str]:
    """A line for each step. A result that another step took is only previewed, even `in_full`."""
    taken = {id for step in result.plan.steps if step.id in result.outputs for id in input_steps(step)}
    lines = []
    for step in result.plan.steps:
        if (output := result.outputs.get(step.id)) is None:
            outcome = "was skipped."
        else:
            text = output.text
            if not in_full or step.id in taken:
                [text] = clipped([text], _PREVIEW)
            outcome = f"is done: {text}" if output.ok else f"failed: {text}"
        lines.append(f"Step {step.id}, {_describe_step(step)}, {outcome}")
    return lines


def section(heading: str, lines: list[str]) -> str | None:
    """A section of a prompt: the heading and the lines, cut to fit. `None` if there are no lines."""
    return "\n".join([heading, *clipped(lines, MAX_RESULT_CHARS)]) if lines else None


def _describe_step(step: PlanStep) -> str:
    [arguments] = clipped([render(step.arguments)], _PREVIEW)
    return render([step.question])[1:-1] if step.action is None else f"{step.action}({arguments})"
