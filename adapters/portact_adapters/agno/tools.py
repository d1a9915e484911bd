"""Actions as Agno's tools, and Agno's tools as actions."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from inspect import iscoroutinefunction, signature
from typing import Any

from agno.run import RunContext
from agno.tools import Toolkit
from agno.tools.function import Function, ToolResult
from agno.utils.tools import get_function_call_for_tool_call

from portact import ActionOutput, BaseAction, DefinitionError
from portact.adapter import ImportedAction, Origin, ainvoke, give_distinct_ids, invoke, with_artifacts
from portact.adapter.runtime import may_pause
from portact.adapter.schemas import Schema, from_signature, rewrite, tool_schema, without
from portact.adapter.values import as_dict, printable
from portact_adapters.agno.messages import as_media, media_fields


class ActionToolkit(Toolkit):
    """A toolkit of one action. Only a toolkit can give Agno both a sync and an async function."""

    def __init__(self, action: BaseAction, **options: Any) -> None:
        super().__init__(name=action.tool_name)
        self.action = action
        for functions, call in (self.functions, self._call), (self.async_functions, self._acall):
            functions[self.name] = Function(
                name=self.name,
                description=action.tool_description,
                parameters=tool_schema(action),
                strict=False,
                entrypoint=partial(call, Origin()),
                skip_entrypoint_processing=True,
                pre_hook=_give_origin,
                requires_confirmation=may_pause(action) or None,
                source_toolkit=self,
                **options,
            )

    def _call(self, origin: Origin, /, **arguments: Any) -> Any:
        return _result(invoke(self.action, arguments, origin))

    async def _acall(self, origin: Origin, /, **arguments: Any) -> Any:
        return _result(await ainvoke(self.action, arguments, origin))


def _result(output: ActionOutput) -> str | ToolResult:
    if not (files := media_fields(output.media)):
        return output.text
    return ToolResult(content=output.text, audios=files.pop("audio", None), **files)


class _Confirmed(Origin):
    can_ask = True

    def ask(self, request: Any) -> bool:
        return True


def _give_origin(fc: Any, run_context: Any) -> None:
    """Bind a call to its origin. In the entrypoint, these two names would clash with an action's own."""
    text = _restore_text(fc, getattr(run_context, "messages", None) or [])
    # If a model's call requires confirmation, Agno starts it only after a yes.
    kind = _Confirmed if fc.call_id and fc.function.requires_confirmation else Origin
    origin = kind((getattr(run_context, "dependencies", None) or {}).get("deps"), fc.call_id)
    origin.rounds_numbers, origin.arguments_text = True, text
    fc.function = fc.function.model_copy()
    fc.function.entrypoint = partial(fc.function.entrypoint.func, origin)


def _restore_text(call: Any, messages: list[Any]) -> str | None:
    """Undo Agno's reading of text such as "none" as a value, and return the JSON that the model wrote.

    A call that a person has edited stays as it is.
    """
    turn = next((message.tool_calls for message in reversed(messages) if message.tool_calls), ())
    for asked in (each for each in turn if each["id"] == call.call_id):
        read = get_function_call_for_tool_call(asked, {call.function.name: call.function})
        text: str | None = asked["function"].get("arguments")
        if (read and read.arguments == call.arguments) or as_dict(text) == call.arguments:
            call.arguments = as_dict(text)
            return text
    return None


def repairing(model: Any) -> Any:
    """A copy of `model` that hands faulty argument text to an action. Agno alone would refuse it."""

    def read_calls(assistant_message: Any, messages: Any, functions: Any) -> Any:
        give_distinct_ids(assistant_message.tool_calls, "id")
        actions = {name for name, each in functions.items() if isinstance(each.source_toolkit, ActionToolkit)}
        for asked in (call["function"] for call in assistant_message.tool_calls):
            if asked["name"] in actions:
                asked["arguments"] = _valid_json(asked.get("arguments"))
        calls = model.get_function_calls_to_run(assistant_message, messages, functions)
        for call in (each for each in calls if each.function.name in actions):
            _restore_text(call, [assistant_message])
        return calls

    def read_paused_call(paused: Any, functions: Any) -> Any:
        call = model.get_function_call_to_run_from_tool_execution(paused, functions)
        call.arguments = paused.tool_args  # Exactly what the person saw, which Agno would read again.
        return call

    copied = copy(model)
    copied.get_function_calls_to_run = read_calls
    copied.get_function_call_to_run_from_tool_execution = read_paused_call
    return copied


def _valid_json(written: Any) -> str:
    """Arguments as a JSON object. Text that is one already is kept, with every digit of its numbers."""
    arguments = as_dict(written)
    with suppress(RecursionError, TypeError, ValueError):
        if json.loads(written) == arguments:
            return printable(written)
    return printable(json.dumps(arguments, ensure_ascii=False))


def as_action(tool: Any) -> Any:
    """An action for a `Function`, which is what `@tool` makes and a toolkit holds."""
    if not isinstance(tool, Function):
        return tool.action if isinstance(tool, ActionToolkit) else None
    for name in "pre_hook", "post_hook", "tool_hooks", "requires_user_input", "external_execution":
        if getattr(tool, name):
            raise DefinitionError(f"Tool {tool.name!r} has {name}, which only Agno runs. Make it a policy.")
    function: Any = tool.model_copy(deep=True)
    function.process_entrypoint()
    parameters = signature(function.entrypoint).parameters.values()
    hidden = [p.name for p in parameters if p.name == "run_context" or "RunContext" in str(p.annotation)]

    def call(arguments: dict[str, Any], context: Any) -> Any:
        given = RunContext(context.call_id, "", dependencies={"deps": context.deps}, session_state={})
        return read(function.entrypoint(**arguments | dict.fromkeys(hidden, given)))

    async def acall(arguments: dict[str, Any], context: Any) -> Any:
        result = await call(arguments, context)
        return read(iter([item async for item in result]) if isinstance(result, AsyncIterator) else result)

    def read(result: Any) -> Any:
        return "".join(map(str, result)) if isinstance(result, Iterator) else result

    options: Any = {"acall": acall} if iscoroutinefunction(function.entrypoint) else {"call": call}
    options["requires_approval"] = bool(tool.requires_confirmation)
    schema = from_signature(function.parameters)
    for name in (p.name for p in parameters if "Decimal" in str(p.annotation)):
        if name in schema.get("properties", ()):
            schema["properties"][name] = rewrite(schema["properties"][name], _with_text_for_numbers)
    # The wrapper by which Agno validates cannot be unpickled, and importing the tool makes it again.
    plain = tool.model_copy()
    plain.entrypoint = getattr(tool.entrypoint, "raw_function", tool.entrypoint)
    options.update(source="an Agno tool", tool=plain, function=tool.entrypoint)
    return ImportedAction(tool.name, function.description, schema, **options)


def _with_text_for_numbers(node: Schema) -> Schema:
    """Agno describes a `Decimal` as a number only, which has fewer digits than its text."""
    if node.get("type") != "number":
        return node
    return {"anyOf": [{"type": "number"}, {"type": "string"}], **without(node, "type")}


def read_result(name: str, result: Any) -> Any:
    """A `ToolResult` as its text and its files."""
    if not isinstance(result, ToolResult):
        return result
    media = result.images, result.videos, result.audios, result.files
    files = [each for kind in media for each in kind or ()]
    if files and all(map(as_media, files)):
        return [result.content, *files]
    return with_artifacts(name, result.content, files)
