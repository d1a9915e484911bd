"""`ImportedAction`: a framework's own tool as an action, and the exceptions that its importer raises."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from functools import partial
from types import GeneratorType
from typing import Any, Self, SupportsIndex, Unpack

from pydantic import ValidationError

from portact.calls.arguments.callables import docstring_of
from portact.calls.arguments.docstring import Docstring, completed
from portact.calls.arguments.imported import imported_parameters
from portact.calls.arguments.parameters import Parameters
from portact.calls.arguments.typed import faults_in
from portact.calls.call import Call, Policy, Proceed
from portact.calls.context import CONTEXT_KEYWORD, ActionContext
from portact.calls.lazy import InThread
from portact.calls.output import ActionOutput
from portact.calls.spec import parameters_of
from portact.errors import ActionError, naming_action
from portact.text.rendering import render
from portact.tools.action import BaseAction, as_action
from portact.tools.options import Options

Caller = Callable[[dict[str, Any], ActionContext], Any]
AsyncCaller = Callable[[dict[str, Any], ActionContext], Awaitable[Any]]


class ImportedAction(BaseAction):
    """A framework's own tool as an action, with portact's validation and policies around it.

    Args:
        schema: What the model may send, with no injected argument in it.
        call: Calls the tool with arguments that fit the schema, and with the `ActionContext`. It raises
            `ActionError` for what the framework would have told the model.
        acall: The same, async. Give either, or both. A subclass may give neither, and override the two
            methods of these names, which see the options of each copy that `with_options` makes.
        source: Where the tool is from, for a message about a clash of names.
        tool: The framework's tool. A pickle holds it in place of `call` and `acall`, and imports it again.
        function: The author's function in the tool. What the framework has left out of its docstring is
            shown to the model, and what a partial has bound is hidden.
    """

    _tool: Any = None

    def __init__(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        *,
        call: Caller | None = None,
        acall: AsyncCaller | None = None,
        source: str,
        tool: Any = None,
        function: Callable[..., Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._set_options(name, description or "", options)
        if function is not None:
            self._docstring = Docstring(
                self.description, {}, completed(self.description, docstring_of(function))
            )
        with naming_action(name):
            self._declared = imported_parameters(schema, function, CONTEXT_KEYWORD)
        self._source, self._tool = source, tool
        if call is not None or acall is not None:
            run_async = None if acall is None else partial(_run_async, acall, self._declared)
            run_sync = None if call is None else partial(_run_sync, call, self._declared)
            vars(self).update(execute=run_sync or run_async, _aexecute=run_async)

    def call(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        """Call the tool, in a subclass that gives no function to the constructor."""
        raise NotImplementedError(f"Give {self.name} a call or an acall, or override both methods.")

    async def acall(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        """`call`, for async callers."""
        raise NotImplementedError(f"Give {self.name} a call or an acall, or override both methods.")

    def execute(self, /, **arguments: Any) -> Any:
        """Run the tool with validated arguments."""
        return _run_sync(self.call, self._declared, **arguments)

    async def _aexecute(self, /, **arguments: Any) -> Any:
        return await _run_async(self.acall, self._declared, **arguments)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _definition=None)
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._tool is None:
            return super().__reduce_ex__(protocol)
        state = {name: value for name, value in vars(self).items() if name not in ("execute", "_aexecute")}
        return as_action, (self._tool,), state

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy calls the same tool, as a copy of a function is that function."""
        for name in ("_tool", "execute", "_aexecute"):
            memo[id(vars(self).get(name))] = vars(self).get(name)
        return super().__deepcopy__(memo)

    def _read_parameters(self) -> Parameters:
        return self._declared

    def _build_policies(self, parameters: Parameters) -> Sequence[Policy]:
        return [_ask_if_tool_wants, *super()._build_policies(parameters)]


class ArgumentsRejected(ActionError):
    """Raised when the tool's own Pydantic validator refuses the arguments. portact rewords it."""

    def __init__(self, error: ValidationError) -> None:
        super().__init__(str(error))
        self.error = error


class ApprovalNeeded(ActionError):
    """Raised when the tool itself asks for approval. If given, it is called with an `ApprovedContext`."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} needs a person's approval.")


class ToolUnavailable(ActionError):
    """Raised when the tool's own rule would have hidden it from the model."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not available just now.")


class ApprovedContext(ActionContext):
    """The context of a call that a person has agreed to."""

    __slots__ = ()


def with_artifacts(name: str, content: Any, artifacts: list[Any]) -> Any:
    """The result of a tool that gives `content` to the model, and `artifacts`, if any, to the user."""
    if not artifacts:
        return content
    value = artifacts[0] if len(artifacts) == 1 else artifacts
    return ActionOutput(name, value, note=render(content), artifact=True)


def _run_sync(call: Caller, parameters: Parameters, /, **arguments: Any) -> Any:
    context = arguments.pop(CONTEXT_KEYWORD, None) or ActionContext()
    try:
        return call(arguments, context)
    except ArgumentsRejected as rejected:
        raise parameters.invalid(faults_in(rejected.error, arguments)) from None


async def _run_async(call: AsyncCaller, parameters: Parameters, /, **arguments: Any) -> Any:
    context = arguments.pop(CONTEXT_KEYWORD, None) or ActionContext()
    try:
        value = await call(arguments, context)
    except ArgumentsRejected as rejected:
        raise parameters.invalid(faults_in(rejected.error, arguments)) from None
    # The framework ran the tool in a thread, and its generator may block as well.
    return InThread(value) if type(value) is GeneratorType else value


async def _ask_if_tool_wants(call: Call, proceed: Proceed) -> ActionOutput:
    """A policy that asks for approval when the tool raises `ApprovalNeeded`, and then calls it again."""

    async def proceed_as_approved() -> ActionOutput:
        context = call.context
        on_progress = context.progress if context.wants_progress else None
        call.context = ApprovedContext(context.deps, context.call_id, on_progress=on_progress)
        return await proceed()

    if call.action.requires_approval is True:  # The policy further in asks before anything runs.
        return await proceed_as_approved()
    output = await proceed()
    if not isinstance(output.error, ApprovalNeeded):
        return output
    from portact.policies.approval import Approval

    always_asking = copy(call.action)
    vars(always_asking)["requires_approval"] = True
    return await Approval(always_asking, parameters_of(call.action))(call, proceed_as_approved)
