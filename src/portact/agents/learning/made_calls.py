"""The calls of a run in one form, whether they come from a guard or from a log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from portact.calls.spec import parameters_of
from portact.errors import ActionError, DefinitionError
from portact.schema.payload import parse_arguments
from portact.stores.references import HANDLE
from portact.tools.searchable import CallTool, SearchTools
from portact.tools.toolkit import Toolkit
from portact.types.records import Step, ToolCall

_OTHER_NAMES_FOR_ARGUMENTS = ("args", "input", "parameters", "params")


class MadeCall(NamedTuple):
    """A call that succeeded, with its arguments as the model sent them."""

    name: str
    arguments: Mapping[str, Any]
    result: Any = None


def logged_calls(calls: Any, actions: Toolkit) -> list[MadeCall]:
    """Read the `calls` of `LearnedRouter.learn`. Raises `DefinitionError` if they are not in that form."""
    form = 'Give a list such as [{"name": "get_order", "arguments": {"order": 7}}].'
    if not isinstance(calls, list | tuple):
        raise DefinitionError(f"calls is a {type(calls).__name__}. {form}")
    made = []
    for number, call in enumerate(calls, 1):
        if isinstance(call, Mapping) and isinstance(call.get("function"), Mapping):  # OpenAI's form.
            call = {**call, **call["function"]}
        if not isinstance(call, Mapping) or not isinstance(call.get("name"), str) or not call["name"]:
            raise DefinitionError(f"Call {number} has no name. {form}")
        misnamed = [key for key in _OTHER_NAMES_FOR_ARGUMENTS if call.get(key)]
        if misnamed and "arguments" not in call:
            raise DefinitionError(f'Call {number} has "{misnamed[0]}". Rename that to "arguments".')
        name, payload = call["name"], call.get("arguments")
        if name == SearchTools.name and name not in actions:  # A plan needs no search.
            continue
        try:
            if name == CallTool.name and name not in actions:
                sent = parse_arguments(payload)
                name, payload = str(sent.get("name", name)), sent.get("arguments")
            arguments = _as_sent(name, payload, actions)
        except ActionError as error:
            raise DefinitionError(f"The arguments of call {number} cannot be read: {error} {form}") from None
        made.append(MadeCall(name, arguments, call.get("result")))
    return made


def made_calls(calls: Sequence[ToolCall], steps: Sequence[Step], actions: Toolkit) -> list[MadeCall] | None:
    """The calls of a guarded run, or `None` if one failed, since the agent then did not do the usual thing.

    A call whose arguments were refused is left out, if the model then spelt it again.
    """
    calls = [call for call in calls if call.action_name != SearchTools.name]  # A plan needs no search.
    started = [call for call in calls if not (call.is_action and call.validated_arguments is None)]
    latest = {call.action_name or call.name: call for call in calls}
    if any(call.status != "ok" for call in (*started, *latest.values())):
        return None
    ordered = []
    parallel = {step.index for step in steps if len(step.calls) > 1}
    for index, group in groupby(started, lambda call: call.step):
        turn = list(group)
        # A model lists parallel reads in any order, and its runs should agree all the same.
        are_independent = index in parallel and not any(call.is_side_effect for call in turn)
        ordered += sorted(turn, key=lambda call: call.name) if are_independent else turn
    return [_made(call, actions) for call in ordered]


def _made(call: ToolCall, actions: Toolkit) -> MadeCall:
    name = call.action_name or call.name
    is_dispatched = call.name == CallTool.name and name != call.name
    payload = parse_arguments(call.arguments).get("arguments") if is_dispatched else call.arguments
    arguments = _as_sent(name, payload, actions)
    for parameter, value in (call.validated_arguments or {}).items():
        sent = arguments.get(parameter)
        if isinstance(sent, str) and HANDLE.fullmatch(sent):
            arguments[parameter] = value
    return MadeCall(name, arguments, call.value if call.is_action else call.result)


def _as_sent(name: str, payload: Any, actions: Toolkit) -> dict[str, Any]:
    if name in actions:
        return parameters_of(actions[name]).as_sent(payload)
    return dict(parse_arguments(payload))
