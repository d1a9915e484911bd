"""Old turns as a summary, so that a long conversation still fits the model."""

from __future__ import annotations

from portact.agents.llm import LLM
from portact.agents.messages import clipped, message, text_of, without_tools
from portact.agents.react.conversation import CHARACTERS_PER_TOKEN, Conversation, Turn
from portact.core.references import HANDLE
from portact.core.waiting import Waiter

_INSTRUCTIONS = (
    "Summarize this conversation briefly, for whoever carries on with the task. Keep the facts, figures "
    "and ids that the task needs, and say which calls were made already. Do not do the task."
)
_HANDLES_KEPT = 20


async def shorten(talk: Conversation, budget: int, llm: LLM, wait: Waiter) -> None:
    """Past `budget` tokens, keep the task and the latest turns that fit in half of it."""
    if talk.tokens <= budget:
        return
    turns = [*talk.earlier, *talk.turns]
    if not (count := _count_old(turns, budget // 2, keep_last=bool(talk.turns))):
        return
    lines = [f"{said['role']}: {text_of(said)}" for t in turns[:count] for said in without_tools(t.messages)]
    shown = "\n".join(clipped(lines, budget * CHARACTERS_PER_TOKEN))  # This request has to fit too.
    asked = message("user", f"The task: {talk.task}", talk.summary and f"Before: {talk.summary}", shown)
    summary = (await llm._complete([message("system", _INSTRUCTIONS), asked], wait)).text.strip()
    if summary:  # With none, forgetting the turns would invite the model to repeat their side effects.
        talk.summary = _with_handles(summary, "\n".join([talk.summary, *lines]))
        del talk.turns[: max(0, count - len(talk.earlier))], talk.earlier[:count]


def _count_old(turns: list[Turn], room: int, *, keep_last: bool) -> int:
    """`keep_last` is for results that the model has not read yet, whatever their size."""
    count = len(turns)
    while count and (room := room - turns[count - 1].tokens) >= 0:
        count -= 1
    return min(count, len(turns) - keep_last)


def _with_handles(summary: str, dropped: str) -> str:
    """A model cannot be trusted to copy a handle, and a result without its handle is lost."""
    lost = [handle for handle in dict.fromkeys(HANDLE.findall(dropped)) if handle not in summary]
    return f"{summary}\nReferences, oldest first: {', '.join(lost[-_HANDLES_KEPT:])}" if lost else summary
