"""`FrameworkDriver`: the base of an adapter's driver, with all that drivers have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any
from uuid import uuid4

from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.frameworks import is_pause
from portact.guard.driver import Driver, Outcome, Question
from portact.models.conversation import CallNormalizer
from portact.run.run import Run, active_run
from portact.stores.keys import short_hash
from portact.types.messages import ROLES, Message
from portact.types.records import StopReason
from portact.types.tool_results import with_tool_media_shown


class FrameworkDriver(Driver):
    """Runs a framework's agent for the guard. Set `agent_types`, and write `arun` or `run`.

    One driver serves many callers at once, so keep a run's state out of both the driver and the agent.

    Attributes:
        agent_types: The classes of the agents that it can run.
        stop_reasons: For each exception by which the framework reports a limit of its own, the reason.
        may_refuse_history: `from_messages` raises `DefinitionError` for what the framework cannot take.
            `history` is then converted before the run too, so that this is not taken for the agent's failure.
    """

    agent_types: Any = ()
    stop_reasons: Mapping[type[Exception], StopReason] = {}
    may_refuse_history = False

    async def arun(self, run: Run, question: Question) -> Outcome:
        """Run the agent, and report to `run`. Prefer this to `run`, as it is cancelled at the deadline."""
        raise NotImplementedError

    def run(self, run: Run, question: Question) -> Outcome:
        """Run the agent in a thread, and report to `run`. At the deadline the thread is only abandoned."""
        raise NotImplementedError

    def runs_sync(self, run: Run, wait: Waiter) -> bool:
        """Whether this request uses `run`. By default it does only if the driver has no `arun`."""
        return type(self).arun is FrameworkDriver.arun

    def stop_reason(self, error: Exception) -> StopReason | None:
        """The reason for an exception that ended the agent, if there is a more telling one than an error."""
        return next((reason for kind, reason in self.stop_reasons.items() if isinstance(error, kind)), None)

    def is_native(self, turn: Any) -> bool:
        """Whether a turn of `history` is the framework's own message. By default, anything but a dict is."""
        return not isinstance(turn, Mapping)

    def from_message(self, message: Message) -> Any:
        """The framework's message for a `Message` of any role. By default, a Chat Completions dict."""
        return message.to_dict()

    def from_messages(self, messages: list[Message]) -> Iterable[Any]:
        """The framework's messages for neighbouring turns. Write this if they are not one to one.

        Each call in `messages` has an id of its own, JSON text for its arguments, and a result. By default
        the files in results are moved to a user's message, and `from_message` converts each.
        """
        return map(self.from_message, with_tool_media_shown(messages))

    def to_messages(self, native: Any) -> Iterable[Message]:
        """One of the framework's own messages, with calls and results. Empty ones are left out for you."""
        raise NotImplementedError(f"{self.name} cannot read a {type(native).__name__} in history.")

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        for index, turn in enumerate(question.history):
            if not self.is_native(turn) and turn.get("role") not in ROLES:
                raise DefinitionError(
                    f"history[{index}] has the role {turn.get('role')!r:.40}. Use one of {', '.join(ROLES)}."
                )
        if self.may_refuse_history:
            self.native_history(question.history)

    def native_history(self, history: Sequence[Any]) -> list[Any]:
        """`history` as the framework's own messages. It may also hold `Message` objects."""
        converted: list[Any] = []
        normalizer = CallNormalizer()
        for is_native, turns in groupby(
            history, lambda turn: not isinstance(turn, Message) and self.is_native(turn)
        ):
            if is_native:
                converted += turns
            else:
                messages = [turn if isinstance(turn, Message) else Message.from_dict(turn) for turn in turns]
                converted += self.from_messages(normalizer.repair_history(messages, keep_all=True))
        return converted

    def native_input(self, question: Question) -> list[Any]:
        """All that the agent is given as the framework's own messages: history, query and progress."""
        return self.native_history([*question.history, *question.new_messages])

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        plain: list[Any] = []
        for turn in history:
            if self.is_native(turn):
                messages = [each for each in self.to_messages(turn) if each.content or each.calls]
                plain += [message.to_dict(for_storage=True) for message in messages]
            else:
                plain.append(turn)
        return plain

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        work = self._work_in_thread if self.runs_sync(run, wait) else self._work_in_task
        return Job(partial(work, run, question))

    def _work_in_thread(self, run: Run, question: Question) -> Outcome:
        with self._stopping_on_error(run):
            return self.run(run, question)

    async def _work_in_task(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        with self._stopping_on_error(run):
            return await self.arun(run, question)

    @contextmanager
    def _stopping_on_error(self, run: Run) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_pause(error):
                raise
            run.check()  # The framework may have wrapped what the deadline did to its request.
            run.refuse(self.stop_reason(error) or _reason_from_last_reply(run), error)


def _reason_from_last_reply(run: Run) -> StopReason:
    """Many frameworks raise an error of their own over a reply that was cut off or empty."""
    reply = run.last_reply
    if reply is None:
        ending = run.failed_reply and run.failed_reply.ending
        return "truncated" if ending in ("cut_off", "filtered", "refused") else "error"
    if reply.truncated:
        return "truncated"
    return "error" if reply.calls or reply.text.strip() else "empty_answer"


def give_distinct_ids(calls: Iterable[Any], field: str) -> None:
    """Give a fresh id to each call of a reply whose id is missing or repeated. Frameworks lose such calls.

    Args:
        calls: The framework's own objects or dicts, which are changed in place.
        field: The attribute or key that holds a call's id.
    """
    seen: set[str] = set()
    for call in calls:
        is_dict = isinstance(call, MutableMapping)
        call_id = call.get(field) if is_dict else getattr(call, field)
        if not call_id or call_id in seen:
            call_id = fresh_call_id()
            if is_dict:
                call[field] = call_id
            else:
                setattr(call, field, call_id)
        seen.add(call_id)


def fresh_call_id() -> str:
    """A new id for a tool call. It is made from the run's position, so that a replay gives the same one."""
    if (run := active_run()) is None:
        position: object = uuid4()
    else:
        position = (len(run.history), [each.query for each in run.lineage()], run.next_serial())
        if run.journal is not None and run.journal.saved.steps:  # Each worker's serials start again.
            position = (position, len(run.journal.saved.steps))
    return short_hash(position, 9)  # Mistral takes only nine characters.
