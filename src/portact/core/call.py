"""The one call path: parse, validate, policies, execute, render.

A call with no policy and no run around it takes the first lines of `invoke`, and costs next to nothing.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from portact.adapter import is_control_flow
from portact.core.job import Job, block_on
from portact.core.log import logger
from portact.core.output import ActionOutput
from portact.core.run import Run, active_run, current
from portact.core.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import ActionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction

Proceed = Callable[[], Awaitable[ActionOutput]]
Policy = Callable[["Call", Proceed], Awaitable[ActionOutput]]


def invoke(action: BaseAction, payload: Any) -> ActionOutput:
    definition = action._definition or action._define()
    try:
        arguments = definition.bind(payload)
        if definition.is_plain and current.get() is None:
            value = action.execute(**arguments)
            return _output(action, block_on(value) if type(value) is CoroutineType else value)
        return complete(Call(action, arguments, BLOCKING).perform())
    except Exception as error:
        return _failure(action, error)


async def ainvoke(action: BaseAction, payload: Any, wait: Waiter = AWAITING) -> ActionOutput:
    definition = action._definition or action._define()
    try:
        return await Call(action, definition.bind(payload), wait).perform()
    except Exception as error:
        return _failure(action, error)


class Call:
    """One call of an action, with valid arguments, on its way through the policies."""

    def __init__(self, action: BaseAction, arguments: dict[str, Any], wait: Waiter) -> None:
        self.action = action
        self.arguments = arguments
        self._wait = wait
        self._run = active_run()
        self._definition = action._definition or action._define()
        self._job: Job[ActionOutput] | None = None

    async def perform(self) -> ActionOutput:
        if (run := self._run) is None:
            return await self._through(())
        run.check()
        record = None if run.driven else run.before_tool(self.action.name, self.arguments, in_reply=False)
        output = await self._through(run.policies)
        if record is not None:
            run.after_tool(record, output.output_value, failed=not output.ok)
        if output.ok and output.artifact:
            _keep_artifact(run, output.output_value)
        return output

    def failure(self, message: str) -> ActionOutput:
        """A failure that the model reads."""
        return _output(self.action, ActionOutput(self.action.name, message, 0))

    def _when_finished(self, callback: Callable[[Future[ActionOutput] | None], object]) -> None:
        """Call back once the function has really ended, which may be long after its caller gave up."""
        if self._job is None:
            callback(None)
        else:
            self._job.future.add_done_callback(callback)

    async def _through(self, policies: Sequence[Policy]) -> ActionOutput:
        if policies:
            return await policies[0](self, partial(self._through, policies[1:]))
        self._job = job = Job(self._aexecute if self._definition.is_async else self._execute)
        if self._run is None:
            await self._wait.run(job)
        else:
            with self._run.on_stop(job.cancel):
                await self._wait.run(job)
        return job.future.result()

    def _execute(self) -> ActionOutput:
        try:
            value = self._begin()
            return _output(self.action, block_on(value) if type(value) is CoroutineType else value)
        except Exception as error:
            return _failure(self.action, error)

    async def _aexecute(self) -> ActionOutput:
        try:
            return _output(self.action, await self._begin())
        except Exception as error:
            return _failure(self.action, error)

    def _begin(self) -> Any:
        if self._run is not None:
            self._run.check()
        keywords = dict(self.arguments)
        positional = [keywords.pop(name) for name in self._definition.parameters.positional]
        return self.action.execute(*positional, **keywords)


def _keep_artifact(run: Run, artifact: Any) -> None:
    for above in run.lineage():
        if not any(kept is artifact for kept in above.artifacts):
            above.artifacts.append(artifact)


def _output(action: BaseAction, value: Any) -> ActionOutput:
    if isinstance(value, ActionOutput):
        output = ActionOutput(value.action_name, value.output_value, value.grade, value.note, value.artifact)
    else:
        output = ActionOutput(action.name, value)
    output._limit = action.max_output_chars
    return output


def _failure(action: BaseAction, error: Exception) -> ActionOutput:
    if isinstance(error, ActionError):
        message = str(error) or f"{action.name} failed."
    elif is_control_flow(error):
        raise error
    else:
        logger.error("Action %r raised %s", action.name, type(error).__name__, exc_info=error)
        masked = f"{action.name} failed with an internal error."
        message = masked if action.mask_errors else f"{type(error).__name__}: {error}".removesuffix(": ")
    return _output(action, ActionOutput(action.name, message, 0))
