"""Copying an agent for one run. An agent holds the state of its run, so callers cannot share one."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

from smolagents import LocalPythonExecutor
from smolagents.memory import ActionStep, CallbackRegistry
from smolagents.monitoring import Monitor

from portact import ActionOutput, AgentStopped, Media
from portact.adapter import Message, Run
from portact.adapter.runtime import Stop, exempt_thread_from_join
from portact.adapter.values import as_dict
from portact_adapters.smolagents._compat import step_callbacks
from portact_adapters.smolagents.memory import Steps, as_step
from portact_adapters.smolagents.model import FINAL_ANSWER, ReportingModel

_LONGEST_LOG = 20_000  # Rich takes seconds to lay out a megabyte.


def isolated(original: Any, run: Run, *, is_managed: bool = False) -> Any:
    """A copy of an agent that shares no state with it, and reports to `run`."""
    agent = copy.copy(original)
    agent.state = dict(original.state)
    agent.memory = copy.copy(original.memory)
    agent.memory.steps = Steps()
    agent.model = ReportingModel(original.model, run, [*original.tools, *original.managed_agents])
    agent.logger = copy.copy(original.logger)
    agent.logger.log = partial(_log_briefly, original.logger.log)
    agent.monitor = Monitor(original.model, agent.logger)  # type: ignore[no-untyped-call]
    agent.step_callbacks = CallbackRegistry()  # type: ignore[no-untyped-call]
    for kind, callback in step_callbacks(original):
        is_monitor = callback == original.monitor.update_metrics
        agent.step_callbacks.register(kind, agent.monitor.update_metrics if is_monitor else callback)
    agent.managed_agents = {name: _Worker(worker, run) for name, worker in original.managed_agents.items()}
    report = partial(_reported, run, partial(_show, agent.memory.steps, original), is_managed)
    if hasattr(agent, "execute_tool_call"):
        agent.execute_tool_call = partial(_execute, agent.execute_tool_call, agent, run, report)
    if isinstance(getattr(agent, "python_executor", None), LocalPythonExecutor):
        agent.python_executor = _executor(original.python_executor, run, report)
    return agent


@contextmanager
def blocked_if_interrupted(agent: Any, run: Run) -> Iterator[None]:
    """Stop the run as blocked after `agent.interrupt()`, by which a callback refuses to go on."""
    try:
        yield
    finally:
        if agent.interrupt_switch:
            run.refuse("blocked", "a callback interrupted the agent")


class _Variables(dict[str, Any]):
    """The variables of a model's code. The interpreter looks here before each operation, so it can stop."""

    __slots__ = ("_run",)

    def __init__(self, variables: dict[str, Any], run: Run) -> None:
        super().__init__(variables)
        self._run = run

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        if self._run.abandoned:
            raise Stop
        return super().setdefault(key, default)

    def copy(self) -> "_Variables":
        return _Variables(self, self._run)


def _executor(original: LocalPythonExecutor, run: Run, report: Any) -> LocalPythonExecutor:
    executor: Any = copy.copy(original)
    executor.state, executor.custom_tools = _Variables(original.state, run), dict(original.custom_tools)
    if run.time_left is not None:
        executor.timeout_seconds = None  # It stops nothing, and its thread would keep the process alive.
    send = executor.send_tools
    executor.send_tools = lambda tools: send(
        {name: tool if name == FINAL_ANSWER else _InCode(tool, run, report) for name, tool in tools.items()}
    )
    return executor  # type: ignore[no-any-return]


def _execute(execute: Any, agent: Any, run: Run, report: Any, name: str, arguments: Any) -> Any:
    if name not in agent.tools and name not in agent.managed_agents:
        return execute(name, arguments)  # It is refused. As in other frameworks, no tool has started.
    if name != FINAL_ANSWER:
        work = partial(execute, name, arguments)
        return report(name, as_dict(arguments), work, agent.model.asked_for_calls)
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        run.refuse("error", "the model's last turn was a tool call that could not be parsed")
    return execute(name, arguments)


def _reported(
    run: Run, show: Any, is_nested: bool, name: str, arguments: Any, work: partial[Any], in_reply: bool
) -> Any:
    exempt_thread_from_join()
    with run.tool_call(name, arguments, in_reply=in_reply, is_nested=is_nested) as call:
        try:
            result = work()
        except _WorkerWaits:
            call.pause()
            raise Stop from None
        call.result(result)
    run.check()
    record = call.call
    if record.is_action and record.status == "ok":
        show(ActionOutput(name, record.value, artifact=record.is_artifact).media)
    return result


def _show(steps: Steps, agent: Any, files: list[Media]) -> None:
    """Show the model an action's files after this step's observation, which can hold only text."""
    if files:
        steps.following.append(as_step(Message.with_media("user", "", files), agent))


class _Proxy:
    """Has the attributes of a tool or an agent, and leaves calling it to a subclass."""

    __slots__ = ("_original", "_run")  # A model's code can read whatever is in an instance's dict.

    def __init__(self, original: Any, run: Run) -> None:
        self._original, self._run = original, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _InCode(_Proxy):
    """A tool as the model's code calls it, perhaps from a thread that has lost the agent's context."""

    __slots__ = ("_context", "_report")

    def __init__(self, original: Any, run: Run, report: Any) -> None:
        super().__init__(original, run)
        self._context, self._report = copy_context(), report

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = {**dict(zip(self.inputs, args, strict=False)), **kwargs}
        work = partial(self._original, *args, **kwargs)
        return self._context.copy().run(self._report, self.name, arguments, work, False)


class _Worker(_Proxy):
    """A managed agent. Each call gets a copy, as a manager may make several at once."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        worker = isolated(self._original, self._run, is_managed=True)
        worker.provide_final_answer = _refuse_to_guess
        worker.step_callbacks.register(ActionStep, self._stop_if_waiting)
        with blocked_if_interrupted(worker, self._run):
            return worker(*args, **kwargs)

    def _stop_if_waiting(self, step: Any, agent: Any) -> None:
        """Keep a worker's model from reading that a call has not run, and reporting that as its answer."""
        if self._run.is_waiting:
            raise _WorkerWaits


class _WorkerWaits(Stop):
    """Unwinds a managed agent, as a call waits for a person. Its manager calls it again afterwards."""


def _refuse_to_guess(task: str) -> None:
    raise AgentStopped("it reached its step limit with no answer")


def _log_briefly(log: Any, *parts: Any, **options: Any) -> None:
    log(*[part[:_LONGEST_LOG] if isinstance(part, str) else part for part in parts], **options)
