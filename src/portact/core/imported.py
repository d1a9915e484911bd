"""Someone else's tool as an action. An importer gives its schema, and a way to call it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Unpack

from pydantic import ValidationError

from portact.core.action import BaseAction
from portact.core.arguments.declared import DeclaredParameters
from portact.core.arguments.parameters import Parameters
from portact.core.arguments.typed import _faults
from portact.core.call import Call, Proceed, Raised
from portact.core.context import ActionContext
from portact.core.definition import Definition, naming_action
from portact.core.options import Options
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.core.schema.walk import Schema, rewrite, without
from portact.errors import ActionError

Caller = Callable[[dict[str, Any], ActionContext], Any]
AsyncCaller = Callable[[dict[str, Any], ActionContext], Awaitable[Any]]

_CONTEXT = "<context>"  # No tool's own parameter can have this name.


class ImportedAction(BaseAction):
    """A native tool behind the call path.

    Args:
        schema: What the model may send, with no injected argument in it.
        call: Calls the tool with arguments that fit the schema, and with the `ActionContext`. It raises
            `ActionError` for what the framework would have told the model.
        acall: The same, async. Give either, or both.
        source: Where the tool is from, for a message about a clash of names.
    """

    def __init__(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        *,
        call: Caller | None = None,
        acall: AsyncCaller | None = None,
        source: str,
        **options: Unpack[Options],
    ) -> None:
        self._set_options(name, description or "", options)
        with naming_action(name):
            self._known = DeclaredParameters(schema, [_CONTEXT])
        self._source = source
        self._aexecute = None if acall is None else partial(_await, acall, self._known)
        vars(self)["execute"] = self._aexecute if call is None else partial(_do, call, self._known)

    def _read_parameters(self) -> Parameters:
        return self._known

    def _define(self) -> Definition:
        definition = super()._define()
        definition.policies = (_ask_if_wanted, *definition.policies)
        return definition


class Rejected(ActionError):
    """Raise it when the tool's own Pydantic validator refuses the arguments. It is worded as ours are."""

    def __init__(self, error: ValidationError) -> None:
        super().__init__(str(error))
        self.error = error


class ApprovalWanted(ActionError):
    """Raise it when the tool itself asks for a person. If they agree, it is called again as `Approved`."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} needs a person's approval.")


class Unavailable(ActionError):
    """Raise it when the tool's own rule would have hidden it from the model."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not available just now.")


class Approved(ActionContext):
    """The context of a call that a person has agreed to."""

    __slots__ = ()


def from_signature(schema: Mapping[str, Any]) -> Schema:
    """A schema that a framework made from a signature, as ours are: closed, and with no made-up titles."""
    untitled: Schema = rewrite(without(dict(schema), "description"), lambda node: without(node, "title"))
    return {"additionalProperties": False, **untitled} if "properties" in untitled else untitled


def with_artifacts(name: str, content: Any, artifacts: list[Any]) -> Any:
    """The result of a tool that gives `content` to the model, and `artifacts`, if any, to the user."""
    if not artifacts:
        return content
    value = artifacts[0] if len(artifacts) == 1 else artifacts
    return ActionOutput(name, value, note=render(content), artifact=True)


def _do(call: Caller, parameters: Parameters, /, **arguments: Any) -> Any:
    context = arguments.pop(_CONTEXT, None) or ActionContext()
    try:
        return call(arguments, context)
    except Rejected as rejected:
        raise parameters._invalid(_faults(rejected.error, arguments)) from None


async def _await(call: AsyncCaller, parameters: Parameters, /, **arguments: Any) -> Any:
    context = arguments.pop(_CONTEXT, None) or ActionContext()
    try:
        return await call(arguments, context)
    except Rejected as rejected:
        raise parameters._invalid(_faults(rejected.error, arguments)) from None


async def _ask_if_wanted(call: Call, proceed: Proceed) -> ActionOutput:
    def approved() -> Any:
        call.context = Approved(call.context.deps, call.context.call_id)
        return proceed()

    if call.action.requires_approval is True:  # Nothing runs until the policy below has its answer.
        asked: ActionOutput = await approved()
        return asked
    output = await proceed()
    if not (isinstance(output, Raised) and isinstance(output.error, ApprovalWanted)):
        return output
    from portact.policies.approval import Approval

    asking = call.action.with_options(requires_approval=True)
    return await Approval(asking, asking._parameters)(call, approved)
