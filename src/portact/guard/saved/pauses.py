"""`SavedPause`: a paused request as plain data, and reading a person's answer to it."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from portact.errors import DataError, ResumeError
from portact.policies.approval import Decision
from portact.run.journal import SavedApproval
from portact.stores.codec import LenientCodec
from portact.text.rendering import render
from portact.types.media import Media

_TOKEN = re.compile(r"pause_[\w-]{32}", re.ASCII)
_HOW_TO_ANSWER = "Answer True or False for all, or give a dict of them or of Decisions, by approval id."


@dataclass(frozen=True, kw_only=True)
class SavedPause:
    """All that a worker needs to resume a request, except `deps`.

    Attributes:
        guard: The name of the guard that paused.
        owner: See `RequestStore.owner`.
        history: As Chat Completions dicts.
        options: Those keywords of the run that its driver wants saved, such as a thread's id.
        state: What `RunState.to_data` gave.
        approvals: The open questions, and those of earlier pauses with their decisions.
        actions: The names of the waiting actions that the guard's agents hold.
    """

    guard: str
    owner: str
    query: str
    media: list[Media]
    history: list[Any]
    options: dict[str, Any]
    state: dict[str, Any]
    approvals: list[SavedApproval]
    actions: list[str]

    @property
    def open_questions(self) -> list[SavedApproval]:
        """The approvals that have no decision yet."""
        return [approval for approval in self.approvals if approval.decision is None]

    def answered(self, answer: Any) -> Self:
        """A copy with a decision on each open question. Raises `ResumeError` if `answer` does not fit."""
        ids = [approval.id for approval in self.open_questions]
        by_id = _answers_by_id(answer, ids)
        approvals = [
            replace(each, decision=_decision(by_id[each.id], each)) if each.decision is None else each
            for each in self.approvals
        ]
        return replace(self, approvals=approvals)

    def to_data(self) -> dict[str, Any]:
        """The pause as JSON data."""
        rest = vars(self) | {"state": None, "approvals": [asdict(each) for each in self.approvals]}
        return {**LenientCodec().to_data(rest), "state": self.state}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Read what `to_data` gave. Raises `DataError` for anything else."""
        try:
            fields = LenientCodec().from_data({**data, "state": None}) | {"state": data["state"]}
            fields.pop("version", None)
            return cls(**fields | {"approvals": [SavedApproval(**each) for each in fields["approvals"]]})
        except (LookupError, TypeError, ValueError) as error:
            raise DataError(f"This is not a saved pause: {error}.") from None


def new_token() -> str:
    """A token for a pause, which nobody can guess."""
    return f"pause_{secrets.token_urlsafe(24)}"


def check_token(token: Any) -> str:
    """`token`, or a `ResumeError` if it cannot be one."""
    if not isinstance(token, str) or not _TOKEN.fullmatch(token):
        raise ResumeError("This is not the token of a pause. Pass a paused result's token, unchanged.")
    return token


def _answers_by_id(answer: Any, ids: list[str]) -> Mapping[str, Any]:
    if answer is None:
        raise ResumeError(f"The run waits for a decision. {_HOW_TO_ANSWER}")
    if not isinstance(answer, Mapping) or ("approved" in answer and "approved" not in ids):
        is_edit = isinstance(answer, Decision | Mapping) and _fields(answer).get("arguments")
        if is_edit and len(ids) > 1:
            raise ResumeError(f"{len(ids)} calls wait, so changed arguments must be given by approval id.")
        return dict.fromkeys(ids, answer)
    if answer.keys() != set(ids):
        given = ", ".join(f"{key!r:.60}" for key in list(answer)[:20]) or "none"
        raise ResumeError(
            f"The approvals are {', '.join(map(repr, ids))}, but the answer has {given}. "
            "Give a decision for each approval's id, or True or False for all."
        )
    return answer


def _decision(answer: Any, approval: SavedApproval) -> dict[str, Any]:
    """The answer as JSON data. A framework's own question may be answered with any value."""
    fields = _fields(answer)
    if not isinstance(fields.get("approved"), bool):
        if approval.key:
            raise ResumeError(f"{answer!r:.60} is no decision. {_HOW_TO_ANSWER}")
        fields = {"value": answer}
    elif not isinstance(fields.get("arguments"), Mapping | None):
        raise ResumeError("A decision's arguments are a dict of those to change.")
    decision: dict[str, Any] = json.loads(render(fields))
    return decision


def _fields(answer: Any) -> dict[str, Any]:
    if isinstance(answer, Mapping):
        return {name: answer.get(name) for name in ("approved", "arguments", "reason")}
    return dict(vars(answer if isinstance(answer, Decision) else Decision(answer)))
