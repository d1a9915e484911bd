"""Continuing an agent from what an earlier worker saved, and saving a framework's own pause."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from portact.calls.origin import Origin
from portact.calls.path import ainvoke
from portact.concurrency.waiting import Waiter
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.transcript import as_messages, own_calls
from portact.policies.approval import Decision
from portact.run.journal import Journal, SavedApproval
from portact.run.run import Run
from portact.run.state import has_id_path, is_unfinished
from portact.types.messages import Message
from portact.types.records import FailureText, ToolCall

_CALL_AGAIN = FailureText("Error: This call did not run, as the run paused. Call it again, unchanged.")


async def continued(driver: Driver, run: Run, journal: Journal, question: Question, wait: Waiter) -> Question:
    """The question with which the agent continues. Its unfinished calls are finished first."""
    if (saved := journal.recall(f"pause:{run.path}")) is not None:
        journal.remember(f"pause:{run.path}", None)
        approvals = {each.id: each for each in journal.answered}
        answers = {given: _answer(approvals[unique]) for given, unique in saved["ids"]}
        return driver.resume_saved(question, saved["state"], answers)
    if not driver.can_continue:
        return question
    latest = {call.path: call for call in run.tool_calls if _is_own(call, run)}
    for call in filter(is_unfinished, latest.values()):
        await _finish(call, driver, run, journal, wait)
    if run.is_waiting:  # An agent inside a call has paused again.
        run.suspend()
    progress = as_messages(own_calls(run.tool_calls, run.depth), run.steps)
    stored = [Message.from_dict(turn) for turn in journal.recall(f"history:{run.path}") or ()]
    return replace(
        question, progress=[*question.progress, *progress], is_continued=True, stored_history=stored
    )


def save_native_pause(
    driver: Driver, run: Run, journal: Journal, question: Question, paused: Outcome
) -> None:
    """Make a framework's own pause the request's, if its driver can save it."""
    if (saved := driver.save_pause(question, paused)) is None:
        return
    state, questions = saved
    ids = []
    for question_asked in questions:
        approval = SavedApproval(**vars(question_asked), path=run.path)
        journal.ask(approval)
        ids.append([question_asked.id, approval.id])
    journal.remember(f"pause:{run.path}", {"state": state, "ids": ids})


def _is_own(call: ToolCall, run: Run) -> bool:
    """Whether the run's own driver reported the call."""
    return has_id_path(call) and call.path.count("/") == run.path.count("/") + 1


async def _finish(call: ToolCall, driver: Driver, run: Run, journal: Journal, wait: Waiter) -> None:
    """Make the call again. The ledger answers it if it has run, and a person's decision applies to it."""
    name, payload = journal.recall(f"call:{call.path}") or (None, None)
    action = None if name is None else driver.action_named(name)
    if action is None and call.status != "paused":
        return  # The model is told that its outcome is unknown.
    with run.restart_call(call) as report:
        if action is None:
            report.result(_CALL_AGAIN)
        else:
            report.result((await ainvoke(action, payload, Origin(call_id=call.id), wait)).text)


def _answer(approval: SavedApproval) -> Any:
    decision = approval.decision or {}
    return decision["value"] if "value" in decision else Decision(**decision)
