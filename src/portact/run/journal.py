"""`Journal`: what the runs of a saved request share, so that another worker can continue the request.

A request is saved if its guard has a `store`. It then pauses with no help from the framework, and with a
`request_id` its progress is written to the store before each side effect.

Every run and call of a saved request has a *path*, such as `/0/#1:call_a/`, that starts with the path of
whatever it is inside. A worker that continues the request builds the same paths, and so finds what was saved.
"""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from portact.concurrency.cancel_scope import Stop
from portact.concurrency.waiting import Waiter
from portact.run.callers import Caller
from portact.run.state import Effect, RunState
from portact.types.records import PendingApproval

ROOT = "/"
"""The path of the request itself."""

UNCERTAIN_CALLER = "?"
"""The label of a caller whose `deps` cannot be compared by value, and so not across processes."""


class Suspended(Stop):
    """Unwinds code that waits for a person's approval. That code starts again when the run resumes."""


@dataclass
class SavedApproval:
    """A question to a person, and in time their answer. It is plain data.

    Attributes:
        path: The call that waits. For a framework's own pause, the run.
        caller: The caller's label, and the action's scope.
        key: The call key. Empty for a framework's own pause.
        arguments: What the person is shown, as JSON data.
        decision: The fields of the `Decision`, once there is one.
        used_by: The path of the call that has taken the decision.
    """

    id: str
    tool: str
    arguments: dict[str, Any]
    path: str
    caller: str = ""
    key: str = ""
    decision: dict[str, Any] | None = None
    used_by: str | None = None

    @property
    def pending(self) -> PendingApproval:
        """The question as users see it."""
        return PendingApproval(self.id, self.tool, self.arguments)


class Journal:
    """The saved side of one request. Any thread may use it.

    Args:
        saved: What earlier workers did. The runs of this worker start from it.
        caller: Whom the request is for.
        write: Writes the request's progress to the store. `None` if nobody can send the request again.
        answered: The questions of earlier pauses, each with its decision.
    """

    def __init__(
        self,
        saved: RunState,
        caller: Caller,
        write: Callable[[Waiter], Awaitable[None]] | None = None,
        answered: Sequence[SavedApproval] = (),
    ) -> None:
        self.saved, self.answered = saved, answered
        self._caller, self._write = caller, write
        self._lock = threading.RLock()
        self._open_questions: list[SavedApproval] = []
        self._taken: set[str] = set()
        self._memos = dict(saved.memos)
        self._unwritten: set[str] = set()
        self._path_counts: Counter[str] = Counter()
        effects = [effect for effect in saved.effects if effect.outcome != "not_done"]
        self._effect_by_path = {effect.path: effect for effect in effects}
        self._effect_by_key = {(effect.caller, key): effect for effect in effects for key in effect.keys}
        self._earlier_paths = {call.path for call in saved.tool_calls}

    def unique_path(self, path: str) -> str:
        """`path`, numbered if this worker has used it already."""
        with self._lock:
            self._path_counts[path] += 1
            count = self._path_counts[path]
        return f"{path}/" if count == 1 else f"{path}~{count}/"

    def label_of(self, caller: Caller) -> str:
        """What tells `caller` from others in any process. The request's own `deps` are never compared."""
        if caller is self._caller or caller.key == self._caller.key:
            return ""
        return caller.key if caller.is_by_value else UNCERTAIN_CALLER

    def earlier_effect(self, effect: Effect, *, by_code: bool = False) -> Effect | None:
        """What an earlier worker recorded of the call that `effect` is the new entry for.

        Args:
            by_code: No model made the call. Code that has been given the result of an equal call, and then
                makes one more, means it.
        """
        earlier = self._effect_by_path.get(effect.path)
        if earlier is not None and (earlier.action, earlier.caller) == (effect.action, effect.caller):
            return earlier
        was_asked_about = any(approval.path == effect.path for approval in self.answered)
        if effect.is_read or was_asked_about:  # An equal call may have run, but this one has not.
            return None
        found = (self._effect_by_key.get((effect.caller, key)) for key in effect.keys)
        earlier = next(filter(None, found), None)
        if by_code and earlier is not None and earlier.outcome == "done":
            is_one_more = _unnumbered(earlier.path) == _unnumbered(effect.path)
            if is_one_more and effect.path not in self._earlier_paths:
                return None
        return earlier

    def ask(self, approval: SavedApproval) -> None:
        """Add a question to those that the request will pause for. Its id is made unique."""
        with self._lock:
            taken = {each.id for each in [*self.answered, *self._open_questions]}
            given, number = approval.id, 1
            while approval.id in taken:
                number += 1
                approval.id = f"{given}-{number}"
            self._open_questions.append(approval)

    def open_questions(self, path: str = ROOT) -> list[SavedApproval]:
        """The questions of the calls inside `path`."""
        with self._lock:
            return [each for each in self._open_questions if each.path.startswith(path)]

    def withdraw(self, path: str) -> None:
        """Drop the questions inside `path`, as their agent has been stopped for good."""
        with self._lock:
            self._open_questions = [each for each in self._open_questions if not each.path.startswith(path)]

    def take_answer(self, path: str, caller: str, key: str) -> SavedApproval | None:
        """The decision on this very call, or else on the same call. A yes serves only one call."""
        with self._lock:
            own = [each for each in self.answered if each.caller == caller]
            for_this_call = [each for each in own if path in (each.path, each.used_by)]
            is_certain = not caller.startswith(UNCERTAIN_CALLER)
            for_same_call = [each for each in own if each.key == key and is_certain]
            for approval in reversed(for_this_call or for_same_call):
                is_refusal = not (approval.decision or {}).get("approved")
                # Only a later worker may take a yes again, for a call that it continues.
                if is_refusal or (approval.used_by in (None, path) and approval.id not in self._taken):
                    approval.used_by = path
                    self._taken.add(approval.id)
                    return approval
        return None

    @property
    def memos(self) -> dict[str, Any]:
        """A copy of all that has been remembered."""
        with self._lock:
            return dict(self._memos)

    def remember(self, name: str, value: Any) -> None:
        """Keep plain data with the saved request, for the next worker."""
        with self._lock:
            self._memos[name] = value
            self._unwritten.add(name)

    def recall(self, name: str) -> Any:
        """What an earlier worker remembered as `name`, or `None`."""
        return self.saved.memos.get(name)

    def take_unwritten(self) -> dict[str, Any]:
        """The memos that have changed since this was last called."""
        with self._lock:
            names, self._unwritten = self._unwritten, set()
            return {name: self._memos[name] for name in names}

    async def write(self, wait: Waiter) -> None:
        """Write the progress so far to the store, if that is needed. Raises `StoreUnavailable`."""
        if self._write is not None:
            await self._write(wait)


def _unnumbered(path: str) -> str:
    """`path` without the number that `Journal.unique_path` gave its last part."""
    return re.sub(r"~\d+/$", "/", path)
