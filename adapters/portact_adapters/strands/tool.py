"""An action as a Strands `AgentTool`."""

import asyncio
import copy
import json
from contextlib import suppress
from contextvars import ContextVar
from hashlib import sha256
from typing import Any

from strands.types.tools import AgentTool, ToolContext, ToolSpec, ToolUse

from portact import ActionOutput, BaseAction
from portact.adapter import Origin, ainvoke, needs_origin
from portact.adapter.runtime import active_run
from portact.adapter.schemas import Schema, tool_schema
from portact.adapter.values import as_data, split_media
from portact_adapters.strands._compat import TOOL_CONTEXT, details
from portact_adapters.strands.messages import result_blocks

_TYPE_KEYWORDS = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "not"})

current_context: ContextVar[ToolContext | None] = ContextVar("portact_strands_context", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""


class ActionTool(AgentTool):
    """The Strands tool for an action. `fields` go into its spec."""

    tool_type = "python"

    def __init__(self, action: BaseAction, **fields: Any) -> None:
        super().__init__()
        self.action = action
        self._spec: ToolSpec = {
            "name": action.tool_name,
            "description": action.tool_description or action.name,  # Bedrock refuses an empty one.
            "inputSchema": {"json": _with_explicit_types(tool_schema(action))},
            **fields,
        }

    @property
    def tool_name(self) -> str:
        return str(self._spec["name"])

    @property
    def tool_spec(self) -> ToolSpec:
        return self._spec

    async def stream(self, tool_use: ToolUse, invocation_state: dict[str, Any], **extras: Any) -> Any:
        origin = _AgentOrigin(tool_use, invocation_state, extras.get(TOOL_CONTEXT))
        call = self._call(tool_use, origin, extras.get(TOOL_CONTEXT))
        # All but the last value go to the agent's stream, and not to the model. A guard has its own events.
        if active_run() is None and needs_origin(self.action):
            reports = origin.listen()
            task = asyncio.create_task(call)
            task.add_done_callback(lambda _: reports.put_nowait(None))
            try:
                while report := await reports.get():
                    yield {"progress": report}
            finally:
                task.cancel()
            output = task.result()
        else:
            output = await call
        if output.artifact:
            value = output.output_value
            yield {"artifact": value if split_media(value)[1] else as_data(value)}
        content = result_blocks(output.text, output.media)
        yield {"toolUseId": origin.call_id, "status": "success" if output.ok else "error", "content": content}

    async def _call(self, use: ToolUse, origin: Origin, context: ToolContext | None) -> ActionOutput:
        token = current_context.set(context)
        try:
            return await ainvoke(self.action, use.get("input"), origin)
        finally:
            current_context.reset(token)


class _AgentOrigin(Origin):
    """Asks for approval by an interrupt. Strands would give its answer to any call with the same id."""

    rounds_numbers = True

    def __init__(self, use: ToolUse, state: dict[str, Any], context: ToolContext | None) -> None:
        super().__init__(state.get("deps"), use.get("toolUseId"))
        self._use, self._state, self._context = use, state, context
        self._cycle = state.get("event_loop_cycle_id")  # A direct call, `agent.tool.name()`, has none.
        self._loop: asyncio.AbstractEventLoop | None = None

    def listen(self) -> asyncio.Queue[Any]:
        """A queue that from now on gets the action's reports of progress."""
        self._reports: asyncio.Queue[Any] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        return self._reports

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        if self._loop is not None:
            report = {"message": message, "done": done, "total": total}
            with suppress(RuntimeError):  # The agent has ended, and its loop is closed.
                self._loop.call_soon_threadsafe(self._reports.put_nowait, report)

    @property
    def can_ask(self) -> bool:
        """An answer serves once, so a hook that repeats the call cannot use it again."""
        answered = self._state.get("portact_answered", ())
        return self._cycle is not None and (self._cycle, self._question_id()) not in answered

    def ask(self, request: Any) -> Any:
        if self._context is None:
            raise details.missing(TOOL_CONTEXT, needed_for="asking for approval")
        context = copy.copy(self._context)
        context.tool_use = {**self._use, "toolUseId": self._question_id()}
        answer = context.interrupt("approval", reason=request.as_json())
        self._state.setdefault("portact_answered", []).append((self._cycle, self._question_id()))
        return answer

    def _question_id(self) -> str:
        call = json.dumps([self._use.get("name"), self._use.get("input")], sort_keys=True, default=str)
        return f"{self.call_id}-{sha256(call.encode()).hexdigest()}"


def _with_explicit_types(node: Schema | bool) -> Schema:
    """Strands declares every property that names no type a string, down through nested objects."""
    if isinstance(node, bool):
        node = {} if node else {"not": {}}
    if not _TYPE_KEYWORDS & node.keys():
        return {**node, "type": ["string", "number", "boolean", "object", "array", "null"]}
    if node.get("type") == "object" and "properties" in node:
        properties = {name: _with_explicit_types(each) for name, each in node["properties"].items()}
        return {**node, "properties": properties}
    return node
