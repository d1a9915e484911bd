"""The one call path: parse, validate, approve, policies, execute, render.

A call with no policy and no run around it takes the first lines of `invoke`, and costs next to nothing.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from portact.adapter import is_control_flow
from portact.core import references
from portact.core.context import DIRECT, ActionContext, Origin
from portact.core.job import Job, block_on
from portact.core.log import logger
from portact.core.output import ActionOutput
from portact.core.records import OUTCOME_UNKNOWN
from portact.core.run import active_run, current
from portact.core.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.core.watch import watchers
from portact.errors import ActionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction

Proceed = Callable[[], Coroutine[Any, Any, ActionOutput]]
Policy = Callable[["Call", Proceed], Awaitable[ActionOutput]]

_NEEDS_WORK = (ActionOutput, CoroutineType)


def invoke(action: BaseAction, payload: Any, origin: Origin = DIRECT) -> ActionOutput:
    definition = action._definition or action._define()
    try:
        if definition.is_plain and not watchers and current.get() is None:
            value = action.execute(**definition.bind(payload))
            if isinstance(value, _NEEDS_WORK):
                return presented(action, block_on(value) if type(value) is CoroutineType else value)
            output = ActionOutput(action.name, value)
            output._presenter = definition.presenter
            return output
    except Exception as error:
        return _failure(action, error)
    if definition.needs_loop:
        return block_on(_call(action, payload, origin, AWAITING))
    return complete(_call(action, payload, origin, BLOCKING))


async def ainvoke(
    action: BaseAction, payload: Any, origin: Origin = DIRECT, wait: Waiter = AWAITING
) -> ActionOutput:
    """With `BLOCKING` for `wait`, this serves code that is shared between sync and async callers."""
    if wait is BLOCKING:
        return invoke(action, payload, origin)
    if action._definition is None:
        action._define()
    return await _call(action, payload, origin, wait)


def needs_origin(action: BaseAction) -> bool:
    """Whether an adapter has to find out who is calling, which costs more than a plain call does."""
    return (action._definition or action._define()).needs_origin or bool(watchers)


async def _call(action: BaseAction, payload: Any, origin: Origin, wait: Waiter) -> ActionOutput:
    proceed: Proceed = partial(_unwatched, action, payload, origin, wait)
    for watcher in watchers:
        proceed = partial(watcher.action, action, payload, origin, proceed)
    return await proceed()


async def _unwatched(action: BaseAction, payload: Any, origin: Origin, wait: Waiter) -> ActionOutput:
    """Handles are read from a store, and written to it. A remote one must not hold up the event loop."""
    try:
        if wait is AWAITING and references.may_wait(payload):
            call: Call = await wait.call(Call, action, payload, origin, wait)
        else:
            call = Call(action, payload, origin, wait)
        output = await call._perform()
        if wait is AWAITING and output._presenter.may_wait:
            await wait.call(lambda: output.text)
        return output
    except Exception as error:
        return _failure(action, error)


class Call:
    """One call on its way through the policies.

    Attributes:
        action: The action that is called.
        arguments: The validated arguments, as `execute` will get them.
        context: The caller's `deps`, the call's id and the time left.
    """

    def __init__(self, action: BaseAction, payload: Any, origin: Origin, wait: Waiter) -> None:
        self._definition = action._definition or action._define()
        self._run = run = active_run()
        self.action = action
        self.arguments = self._definition.bind(payload)
        deps = run.deps if origin.deps is None and run is not None else origin.deps
        self.context = ActionContext(deps=deps, call_id=origin.call_id)
        self._payload, self._origin, self._wait = payload, origin, wait
        self._job: Job[ActionOutput] | None = None
        self._began = False
        self._timed_out = False
        self._withheld: ActionOutput | None = None
        """What to tell anyone else who asks for this call, while it is refused or awaits approval."""

    def failure(self, message: str) -> ActionOutput:
        """A failure that the model reads."""
        return presented(self.action, ActionOutput(self.action.name, message, 0))

    def _unknown(self, how: str) -> ActionOutput:
        return self.failure(
            f"{self.action.name} {how}. {OUTCOME_UNKNOWN}: it may have taken effect. Do not call it again."
        )

    def _when_finished(self, callback: Callable[[], object]) -> None:
        """Call back once the function has really ended, which may be long after its caller gave up."""
        if self._job is None:
            callback()
        else:
            self._job.future.add_done_callback(lambda _: callback())

    def _effect(self) -> ActionOutput | None:
        """What a finished call did: its output, or a warning if it was cut short. `None` if nothing."""
        if self._job is None or not self._began:
            return None
        if (error := self._job.future.exception()) is not None:
            return None if isinstance(error, Exception) else self._unknown("was interrupted")
        output = self._job.future.result()
        return output if output.ok or OUTCOME_UNKNOWN in str(output.output_value) else None

    async def _perform(self) -> ActionOutput:
        watching = tuple(policy for watcher in watchers for policy in watcher.policies) if watchers else ()
        if (run := self._run) is None:
            return presented(self.action, await self._through(watching + self._definition.policies))
        record = run.before_action(self.action.name, self.arguments)
        try:
            output = await self._through(watching + run.policies + self._definition.policies)
        except Exception as error:
            if record is not None and is_control_flow(error):
                run.pause_tool(record)
            output = _failure(self.action, error)
        output = presented(self.action, output)
        if record is not None:
            run.after_tool(record, output.output_value, failed=not output.ok)
        if output.ok and output.artifact:
            run.keep_artifact(output.output_value)
        return output

    async def _through(self, policies: Sequence[Policy]) -> ActionOutput:
        if policies:
            return await policies[0](self, partial(self._through, policies[1:]))
        twin = self.action._aexecute if self._wait is AWAITING else None
        function = twin or self.action.execute
        is_async = twin is not None or self._definition.is_async
        job: Job[ActionOutput] = Job(partial(self._await if is_async else self._do, function))
        self._job = job
        if (run := active_run()) is None:
            await self._wait.run(job)
        else:
            with run.on_stop(job.cancel):
                await self._wait.run(job)
            if job.future.exception() is not None:
                run.check()
        return job.future.result()

    def _do(self, function: Callable[..., Any]) -> ActionOutput:
        try:
            value = self._begin(function)
            return presented(self.action, block_on(value) if type(value) is CoroutineType else value)
        except Exception as error:
            return _failure(self.action, error)

    async def _await(self, function: Callable[..., Any]) -> ActionOutput:
        try:
            return presented(self.action, await self._begin(function))
        except Exception as error:
            return _failure(self.action, error)

    def _begin(self, function: Callable[..., Any]) -> Any:
        if (run := active_run()) is not None:
            run.check()
        self._began = True
        parameters = self._definition.parameters
        keywords = {**self.arguments, **dict.fromkeys(parameters.contexts, self.context)}
        positional = [keywords.pop(name) for name in parameters.positional]
        return function(*positional, **keywords)


class Raised(ActionOutput):
    """A failure that keeps its exception, by which a retry is decided."""

    __slots__ = ("error",)
    error: BaseException


class Settled(ActionOutput):
    """An output whose text is given. Presenting it again would give the model another handle."""

    __slots__ = ()


def raised(output: ActionOutput, error: BaseException) -> Raised:
    failure = Raised(output.action_name, output.output_value, 0)
    failure.error, failure._presenter = error, output._presenter
    return failure


def presented(action: BaseAction, value: Any) -> ActionOutput:
    if isinstance(value, ActionOutput):
        output = ActionOutput(value.action_name, value.output_value, value.grade, value.note, value.artifact)
    else:
        output = ActionOutput(action.name, value)
    output._presenter = (action._definition or action._define()).presenter
    if isinstance(value, Settled):
        output._text = value._text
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
    return raised(presented(action, ActionOutput(action.name, message, 0)), error)
