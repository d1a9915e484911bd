"""A graph's interrupts as approvals, and a person's answers as the input that resumes the graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langgraph.types import Command

from portact import ResumeError
from portact.adapter import PendingApproval
from portact.adapter.values import as_data
from portact.policies import Decision

BREAKPOINT = "breakpoint"
"""The id and the tool of the approval that stands for a breakpoint, which asks nothing."""


def approvals(interrupt_id: str, asked: Any) -> list[PendingApproval]:
    """What one interrupt asks. A question that is about no call has the tool `"interrupt"`."""
    match asked:
        case {"action_requests": list(requests)}:
            return [
                PendingApproval(f"{interrupt_id}-{number}", request["name"], as_data(request["args"]))
                for number, request in enumerate(requests)
            ]
        case {"type": "tool_approval", "name": name, "args": arguments}:
            return [PendingApproval(interrupt_id, name, as_data(arguments))]
        case {"action": str(name), "arguments": dict(arguments)}:
            return [PendingApproval(interrupt_id, name, as_data(arguments))]
    data = as_data(asked)
    return [PendingApproval(interrupt_id, "interrupt", data if isinstance(data, dict) else {"value": data})]


def resume_value(interrupt_id: str, asked: Any, answers: Mapping[str, Any]) -> Any:
    """What the interrupt returns in its node, given an answer for each of its `approvals`."""
    questions = approvals(interrupt_id, asked)
    match asked:
        case {"action_requests": list()}:
            return {"decisions": [_review(each, answers[each.id]) for each in questions]}
        case {"type": "tool_approval", "name": _, "args": _}:
            return _review(questions[0], answers[interrupt_id])
    answer = answers[interrupt_id]
    if not isinstance(answer, Decision):
        return answer
    if isinstance(asked, dict) and "action" in asked and "call_id" in asked:  # An action asked.
        return vars(answer)
    # A node may test the answer's truth, so a refusal is always `False`.
    return answer.arguments if answer.approved and answer.arguments else answer.approved


def command(interrupts: list[Any], answer: Any) -> Any:
    """The input that resumes a graph. It names the interrupts, as the thread may wait for others by now."""
    if not interrupts and not isinstance(answer, Command):
        if answer is False:
            raise ResumeError("A breakpoint cannot be refused. Resume it with no answer, or not at all.")
        return None
    if answer is None:
        raise ResumeError("The graph asked a question. Pass the answer to resume().")
    if isinstance(answer, bool):
        answers = {one.id: Decision(answer) for each in interrupts for one in approvals(each.id, each.value)}
        return Command(resume={each.id: resume_value(each.id, each.value, answers) for each in interrupts})
    whole = answer if isinstance(answer, Command) else Command(resume=answer)
    given, ids = whole.resume, {each.id for each in interrupts}
    if given is None or (isinstance(given, dict) and given and given.keys() <= ids):
        return whole
    if len(ids) != 1:
        raise ResumeError(f"The graph asked {len(ids)} questions. Give a dict of answers by interrupt id.")
    return replace(whole, resume={ids.pop(): given})


def denies_a_call(value: Any) -> bool:
    """Whether an interrupt's answer keeps a call from running as the model wrote it."""
    match value:
        case {"decisions": list(decisions)}:
            return any(map(denies_a_call, decisions))
        case {"type": "reject" | "respond" | "edit"}:
            return True
    return False


def _review(question: PendingApproval, answer: Any) -> Any:
    """An answer as `HumanInTheLoopMiddleware` wants it. Only a yes, or one of its own decisions, approves."""
    if isinstance(answer, dict) and "type" in answer:
        return answer
    decision = answer if isinstance(answer, Decision) else Decision(False, reason=str(answer))
    if not decision.approved:
        return {"type": "reject", "message": decision.reason} if decision.reason else {"type": "reject"}
    if not decision.arguments:
        return {"type": "approve"}
    arguments = {**question.arguments, **decision.arguments}
    return {"type": "edit", "edited_action": {"name": question.tool, "args": arguments}}
