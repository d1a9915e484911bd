"""One run of a graph: its input, its config and its checkpointer."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables.config import merge_configs
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Overwrite

from portact import ResumeError
from portact.adapter import FrameworkDriver, Outcome, Paused, Question, Run
from portact_adapters.langchain import _compat, snapshots, threads
from portact_adapters.langchain.checkpoints import answered_thread, thread_of, with_guarded_saver
from portact_adapters.langchain.interrupts import denies_a_call
from portact_adapters.langchain.reporter import MODERATION, Reporter
from portact_adapters.langchain.result_hooks import redacted


@dataclass(frozen=True)
class Resume:
    """What a paused graph goes on with.

    Attributes:
        query: The id and the text of the thread's last user message at the pause.
        checkpoints: What `snapshots.take` gave, if the request is saved.
        input: The person's answer, as the graph takes it.
        is_refused: The person does not let the graph pass its breakpoint.
    """

    config: Any
    query: list[Any]
    checkpoints: Any = None
    input: Any = None
    is_refused: bool = False


class Invocation:
    """Prepares one run of a graph, and reads how it ended. For a sync run its coroutines never suspend.

    Args:
        lends_saver: Give the graph a checkpointer for this run, so that its interrupts can be saved.
        pii_rules: The `PIIMiddleware` for results. Those in the question's progress have not passed it.
    """

    def __init__(
        self,
        driver: FrameworkDriver,
        run: Run,
        question: Question,
        reporter: Reporter,
        *,
        is_async: bool,
        lends_saver: bool,
        pii_rules: Sequence[Any],
    ) -> None:
        self._driver, self._run, self._question, self.reporter = driver, run, question, reporter
        self._is_async, self._lends_saver = is_async, lends_saver
        self._pii_rules = pii_rules if question.progress else ()
        self._namespaces: set[str] = set()
        graph = driver.agent
        if lends_saver:
            graph = copy(graph)
            graph.checkpointer = snapshots.temporary_saver()
        self.graph = with_guarded_saver(graph, self._is_late, self._namespaces)
        self._config = question.resume.config if question.resume else question.options.get("config")
        self._has_saver = isinstance(graph.checkpointer, BaseCheckpointSaver)
        self._is_new_thread = thread_of(graph, self._config) is None
        if graph.checkpointer and self._is_new_thread:
            self._config = merge_configs(self._config, {"configurable": {"thread_id": str(uuid4())}})
        self._thread = thread_of(graph, self._config) or {}

    async def start(self) -> dict[str, Any]:
        """The keywords of `stream`."""
        options = {"context": self._run.deps, **self._question.options}
        if self._question.resume is not None:
            options["input"] = await self._resume(self._question.resume)
        elif "input" not in options:
            options["input"] = {"messages": await self._messages()}
        if self._lends_saver:
            options["durability"] = "exit"
        own: Any = {"callbacks": [self.reporter]}
        if self._run.has_listeners:
            own["configurable"] = _compat.writing_to(self.reporter.on_write)
        options["config"] = merge_configs(self._config, own) if self._config else own
        options["stream_mode"] = ["values"]
        if self._needs_updates():
            options["stream_mode"].append("updates")
        if self._run.streaming:
            options["stream_mode"].append("messages")
        return options

    async def outcome(self) -> Outcome:
        """How the graph ended, once its stream has."""
        outcome = self.reporter.outcome()
        if not outcome.paused:
            return outcome
        checkpoints = None
        if self._run.journal is not None and self._has_saver:
            thread = {key: value for key, value in self._thread.items() if key != "checkpoint_id"}
            checkpoints = await snapshots.take(
                self.graph.checkpointer, thread, self._namespaces, self._invoke
            )
        resume = Resume(self._config, _last_query(outcome.native), checkpoints or None)
        return Paused(outcome.output, outcome.native, state=resume)

    async def _messages(self) -> Any:
        """The input that leaves the thread valid, with the query and each call in it once."""
        driver, question = self._driver, self._question
        new: list[BaseMessage] = [HumanMessage(question.query)]
        if question.history or question.media or question.progress:
            new = redacted(convert_to_messages(driver.native_input(question)), self._pii_rules)
        if isinstance(self.graph.channels["messages"], LastValue):  # The input replaces what is saved.
            return new
        state = None
        if self._has_saver and not self._is_new_thread:
            state = await self._invoke(self.graph, "get_state", {"configurable": self._thread})
        if state is None or not state.values.get("messages"):
            return threads.with_calls_answered([*driver.native_history(question.stored_history), *new])
        saved = convert_to_messages(state.values["messages"])
        if self._run.journal is not None and (thread := threads.continued(saved, question)) is not None:
            return Overwrite(threads.with_calls_answered(redacted(thread, self._pii_rules)))
        answered = answered_thread(state)
        if state.tasks or len(answered) > len(saved):  # A new input drops what finished tasks wrote.
            given = {message.id for message in new} - {None}
            return Overwrite([*(message for message in answered if message.id not in given), *new])
        return new

    async def _resume(self, resume: Resume) -> Any:
        """The input that carries on a paused graph, whose checkpoints are first put back if they are gone."""
        if resume.is_refused:
            self._run.refuse("blocked", "a person refused to let the graph pass its breakpoint")
        if resume.checkpoints is not None:
            await snapshots.restore(self.graph.checkpointer, self._thread, resume.checkpoints, self._invoke)
        values = getattr(resume.input, "resume", None) or {}
        if self._has_saver:
            state = await self._invoke(self.graph, "get_state", {"configurable": self._thread})
            is_asked = any(each.id in values for each in state.interrupts)
            # With no store, the caller is shown the thread's newer question. With one, it has a token.
            pauses_again = state.interrupts and resume.checkpoints is None
            if not is_asked and not pauses_again and _last_query(state.values) != resume.query:
                cause = "A newer message on the thread has ended this pause. Send the request again."
                self._run.refuse("blocked", ResumeError(cause))
        if any(map(denies_a_call, values.values())):
            self._run.note_denied_call()
        return resume.input

    def _needs_updates(self) -> bool:
        """Only updates tell of a breakpoint or of moderation. They cost time, so other graphs go without."""
        graph = self.graph
        has_breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        may_break = has_breakpoints or graph.checkpointer or self._question.options
        return bool(may_break) or any(node.startswith(MODERATION) for node in graph.nodes)

    def _is_late(self) -> bool:
        """A node may end long after the caller has moved on."""
        return self._run.abandoned and self._run.parent is not None and self._run.parent.finished

    async def _invoke(self, owner: Any, method: str, *args: Any) -> Any:
        if self._is_async:
            return await getattr(owner, f"a{method}")(*args)
        return getattr(owner, method)(*args)


def _last_query(values: dict[str, Any]) -> list[Any]:
    messages = reversed(convert_to_messages(values.get("messages", [])))
    return next(([each.id, str(each.text)] for each in messages if isinstance(each, HumanMessage)), [])
