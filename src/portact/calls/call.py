"""`Call`: one call of an action, as its policies see it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

from portact.calls.availability import is_available
from portact.calls.containers import own_copy
from portact.calls.context import ActionContext
from portact.calls.execution import Execution, unknown
from portact.calls.origin import Origin
from portact.calls.output import ActionOutput, FailedOutput, presented
from portact.calls.spec import ActionSpec, definition_of
from portact.concurrency.cancel_scope import CancelScope, active_scope, time_left
from portact.concurrency.waiting import AWAITING, Waiter
from portact.errors import ActionError
from portact.run.callers import Caller
from portact.run.run import Run, active_run
from portact.stores.keys import call_key
from portact.stores.references import unwrapped
from portact.types.records import CallOutcome

Proceed = Callable[[], Coroutine[Any, Any, ActionOutput]]
"""Runs the policies further in, and then the action."""

Policy = Callable[["Call", Proceed], Awaitable[ActionOutput]]
"""An async function that stands around a call: `async def policy(call, proceed)`."""

_LONGEST_WAIT = 30.0
_SHARE_OF_TIME_LEFT = 0.8  # The rest is for the model to act on a refusal.


class Call:
    """One call of an action, on its way through the policies. Making one validates the arguments.

    Attributes:
        action: The action that is called.
        arguments: The validated arguments, as `execute` will get them. A policy may change them.
        payload: The arguments as the model sent them.
        context: The caller's `deps`, the call's id and the time left.
        caller: Whom the call is for, among the callers of its run.
        scope: What the action's `scope` gives for the caller. `None` if it has none.
        origin: The framework that made the call, which may be able to ask a person.
        run: The run that the call is part of, if any.
        wait: Sleeps, waits and calls functions in the way that suits the caller, sync or async.
        refusal: Set it while the call is refused or waits for a decision. A fallback that makes the same
            call is then given this output, and the action does not run.
    """

    def __init__(self, action: ActionSpec, payload: Any, origin: Origin, wait: Waiter) -> None:
        self._definition = definition = definition_of(action)
        self.action, self.payload, self.origin, self.wait = action, payload, origin, wait
        self.run = run = active_run()
        deps = run.deps if origin.deps is None and run is not None else origin.deps
        if definition.depends_on_caller and not is_available(action, deps):
            raise ActionError(f"{action.name} is not available to this user. Do not call it again.")
        is_heard = type(origin).on_progress is not Origin.on_progress
        self.context = ActionContext(
            deps, origin.call_id, on_progress=origin.on_progress if is_heard else None
        )
        self.caller = _caller(run, deps)
        self.scope = definition.scope_of(deps)
        if definition.parameters.takes_decimals:
            self.payload = payload = definition.parameters.with_exact_decimals(
                payload, origin.arguments_text, is_rounded=origin.rounds_numbers
            )
        self.arguments = definition.bind(payload, self.scope)
        self.refusal: ActionOutput | None = None
        self._validated = dict(self.arguments)
        self._presenter = definition.presenter.for_scope(self.scope)
        self._cancel_scope = active_scope()
        self._executions: list[Execution] = []
        self._timed_out = False

    @property
    def key(self) -> str:
        """A text that is equal for the same call: the same action, asked for the same values."""
        return call_key(self.action.tool_name, self.comparable_arguments())

    @property
    def outcome(self) -> CallOutcome:
        """Whether the action has taken effect, in any try so far. While it runs, that is `"unknown"`."""
        outcomes = {execution.outcome for execution in self._executions}
        if "done" in outcomes:
            return "done"
        return "unknown" if "unknown" in outcomes else "not_done"

    @property
    def result(self) -> ActionOutput | None:
        """What the action returned, once the outcome is `"done"`. That may be after a time-out."""
        done = [execution for execution in self._executions if execution.outcome == "done"]
        return done[-1].job.future.result() if done else None

    @property
    def has_started(self) -> bool:
        """Whether the action's function was entered."""
        return any(execution.has_started for execution in self._executions)

    @property
    def is_running(self) -> bool:
        """Whether the latest try has yet to end."""
        return bool(self._executions) and not self._executions[-1].job.future.done()

    @property
    def timed_out(self) -> bool:
        """Whether a try ran out of the time that `proceed_within` gave it."""
        return self._timed_out

    @property
    def cancel_scope(self) -> CancelScope | None:
        """The deadline and the stop signal of whoever made the call."""
        return self._cancel_scope

    @property
    def max_wait(self) -> float:
        """For how many seconds the call should wait at most for its turn, or for an equal call."""
        bounds = [] if self.action.timeout is None else [self.action.timeout]
        if (left := time_left()) is not None:
            bounds.append(left * _SHARE_OF_TIME_LEFT)
        return min(bounds, default=_LONGEST_WAIT)

    def failure(self, message: str, error: BaseException | None = None) -> ActionOutput:
        """A failure that the model reads. `error` is the exception that `retry_on` is asked about."""
        return self.output(FailedOutput(self.action.name, message, error=error))

    def unknown(self, message: str, error: BaseException | None = None) -> ActionOutput:
        """A failure that also tells the model that the call may have taken effect."""
        return self.output(unknown(self.action, message, error))

    def output(self, value: Any) -> ActionOutput:
        """`value` as this call's output, within the action's limits on the length of text."""
        return presented(value, self.action.name, self._presenter)

    def comparable_arguments(self) -> Any:
        """`arguments`, less the values that validation made up, such as a fresh id."""
        parameters = self._definition.parameters
        sent = parameters.as_sent(self.payload)
        for keyword, name in parameters.name_by_keyword.items():
            if self.arguments.get(keyword) is not self._validated.get(keyword):  # A policy has set it.
                sent[name] = self.arguments.get(keyword)
        return parameters.comparable(self.arguments, sent, read_only=self.action.read_only)

    def sent_key(self) -> str:
        """A text that is equal for calls which the model spelt alike, whatever validation made of them."""
        sent = self._definition.parameters.as_sent(self.payload)
        return call_key(self.action.tool_name, unwrapped(sent))

    def edit(self, changes: Mapping[str, Any]) -> None:
        """Change some arguments, and validate them. Raises `ActionError` if they are not valid."""
        parameters = self._definition.parameters
        names = parameters.name_by_keyword
        changed = {names.get(keyword, keyword): value for keyword, value in changes.items()}
        # From what the model sent, as a validator must not run twice on one value.
        arguments = parameters.bind(parameters.as_sent(self.payload) | changed, self.scope)
        for keyword in arguments.keys() & self.arguments.keys():
            if names.get(keyword, keyword) not in changed:  # Its default may be a fresh id each time.
                arguments[keyword] = self.arguments[keyword]
        self.arguments = arguments

    def restore(self, arguments: Mapping[str, Any]) -> None:
        """Use what an earlier validation of this call gave. Unlike an edit, that leaves `key` as it is."""
        self.arguments, self._validated = dict(arguments), dict(arguments)

    def on_finished(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the latest try has ended, which may be long after its caller gave up."""
        if self._executions:
            self._executions[-1].job.future.add_done_callback(lambda _: callback())
        else:
            callback()

    async def proceed_within(self, seconds: float, proceed: Proceed) -> ActionOutput | None:
        """Await `proceed` for at most `seconds`. After that, cancel all that it started and return `None`."""
        outer = active_scope()
        scope, job = CancelScope(seconds, outer), self.wait.job(proceed)
        try:
            await self.wait.run_in_scope(scope, job)
        finally:
            scope.close()
        if not scope.cancelled:
            return job.future.result()
        if outer is not None:
            outer.check()
        self._timed_out = True
        return None

    async def through(self, policies: Sequence[Policy]) -> ActionOutput:
        """Send the call through `policies`, outermost first, and then run the action."""
        if policies:
            return await policies[0](self, partial(self.through, policies[1:]))
        async_version = self.action._aexecute if self.wait is AWAITING else None
        function = partial(self._execute, async_version or self.action.execute)
        is_async = async_version is not None or self._definition.is_async
        lacks_deps = self.context.deps is None and bool(self._definition.parameters.contexts)
        execution = Execution(self.action, function, is_async, self._presenter, lacks_deps=lacks_deps)
        self._executions.append(execution)
        return await execution.run(self.wait)

    def _execute(self, function: Callable[..., Any]) -> Any:
        parameters = self._definition.parameters
        # The function may change what it gets. The record of the call, and the next try, must not see that.
        keywords = {name: own_copy(value) for name, value in self.arguments.items()}
        keywords.update(dict.fromkeys(parameters.contexts, self.context))
        positional = [keywords.pop(name) for name in parameters.positional]
        return function(*positional, **keywords)


def _caller(run: Run | None, deps: Any) -> Caller:
    if run is None:
        return Caller(deps, request=object())
    return run.caller if deps is run.deps else run.caller.acting_for(deps)
