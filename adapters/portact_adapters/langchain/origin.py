"""What a graph knows of a call, and its way to ask a person."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables import ensure_config
from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import interrupt

from portact import ActionOutput, BaseAction
from portact.adapter import Origin, SavedAnswer
from portact.adapter.runtime import inner_call
from portact.policies import ApprovalRequest
from portact_adapters.langchain import _compat

INTERRUPT = "__interrupt__"
PROGRESS = "portact_progress"
"""The `type` of the items in a graph's `custom` stream that tell of an action's progress."""
_NO_TASK = str(UUID(int=0))
_QUESTION = "portact_question"


def current_runtime() -> Runtime[Any]:
    """The runtime of the running graph. Outside a graph, an empty one."""
    try:
        return get_runtime() or Runtime()
    except (KeyError, RuntimeError):
        return Runtime()


class GraphOrigin(Origin):
    """Asks a person through `interrupt`.

    LangGraph starts a paused node again, and hands out its answers by position, whatever is asked now. So
    each answer is paired with the question in the checkpoint, and is saved with it and with the result.
    """

    rounds_numbers = True

    def __init__(self, call_id: str | None, *, is_async: bool = False) -> None:
        runtime = current_runtime()
        super().__init__(runtime.context, call_id)
        self._write = runtime.stream_writer
        self._is_async = is_async
        self._earlier_writes: list[Any] = []
        self._saved: dict[str, Any] = {}

    @property
    def can_ask(self) -> bool:
        """With no checkpointer, a graph would pause and never resume."""
        return bool(_compat.checkpointer(_settings()))

    async def before_asking(self) -> None:
        """Read what the running task had written when it last paused."""
        settings, task_id = _settings(), _compat.task(_settings()).id
        for namespace, checkpoint_id in settings["checkpoint_map"].items():  # Each graph around the task.
            config = {"configurable": settings | {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}
            checkpoint = await self._call_saver("get_tuple", config)
            writes = checkpoint.pending_writes if checkpoint else []
            self._earlier_writes += [write[1:] for write in writes if write[0] == task_id]
            for owner, channel, value in writes:
                # An answer that names no interrupt stays saved, and a later run would be handed it again.
                if owner == _NO_TASK and channel == _compat.ANSWERS and value is not None:
                    await self._call_saver("put_writes", config, [(channel, None)], owner)

    def ask(self, request: ApprovalRequest) -> SavedAnswer:
        pending = next((value[0] for channel, value in self._earlier_writes if channel == INTERRUPT), None)
        try:
            answer = interrupt(request.as_json())
        except GraphInterrupt as pause:
            if pending is not None and pending.id == pause.args[0][0].id:
                raise GraphInterrupt([pending]) from None  # It is unanswered, and may have been seen.
            raise
        if not (isinstance(answer, dict) and _QUESTION in answer):
            answer = self._save_answer(answer, pending)
        self._saved = answer
        result = answer.get("result") and ActionOutput(request.action, **answer["result"])
        return SavedAnswer(answer[_QUESTION], _translated(answer["answer"]), result=result)

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        item = {"type": PROGRESS, "tool_call_id": self.call_id, "message": message}
        with suppress(KeyError, RuntimeError):  # The graph has ended, or this thread is not one of its own.
            self._write({**item, "done": done, "total": total})

    def save_result(self, output: ActionOutput) -> None:
        """Keep the result with the answer, so that the call does not run again if its node does."""
        value = output.text if output.ok else str(output.output_value)
        self._saved.setdefault("result", {"output_value": value, "grade": output.grade})

    def replayed(self, action: BaseAction) -> list[tuple[str | None, Any]]:
        """The prebuilt agents send each call to a task of its own. Any other node may get the whole turn."""
        task = _compat.task(_settings())
        tools = getattr(task.proc.steps[0], "tools_by_name", {})
        actions = {name: tool.action for name, tool in tools.items() if hasattr(tool, "action")}
        actions.setdefault(action.tool_name, action)
        calls = [call for call in _turn(task.input) if call["name"] in actions]
        return [(call["id"], inner_call(actions[call["name"]], call["args"]).action) for call in calls]

    async def _call_saver(self, method: str, *args: Any) -> Any:
        saver = _compat.checkpointer(_settings())
        if self._is_async:
            with suppress(NotImplementedError):
                return await getattr(saver, f"a{method}")(*args)
        return getattr(saver, method)(*args)

    def _save_answer(self, answer: Any, pending: Any) -> dict[str, Any]:
        """Only the first answer since the pause is for the `pending` interrupt."""
        earlier = len(_compat.answers(self._earlier_writes))
        saved = {_QUESTION: None, "answer": answer}
        answers = _compat.answers(_compat.task(_settings()).writes, required=True)
        if len(answers) > earlier and answers[-1] is answer:
            answers[-1] = saved
            ids = _compat.answered_ids(_settings())
            if pending is not None and len(answers) == earlier + 1 and (ids is None or pending.id in ids):
                saved[_QUESTION] = pending.value
        return saved


def _settings() -> dict[str, Any]:
    return ensure_config()["configurable"]


def _translated(answer: Any) -> Any:
    """An application may answer as it does LangChain's `HumanInTheLoopMiddleware`."""
    match answer:
        case {"decisions": [decision]}:
            return _translated(decision)
        case {"type": "approve"}:
            return True
        case {"type": "edit", "edited_action": {"args": arguments}}:
            return {"approved": True, "arguments": arguments}
        case {"type": "reject" | "respond"}:
            return {"approved": False, "reason": answer.get("message")}
    return answer


def _turn(state: Any) -> list[ToolCall]:
    """The calls of the model's latest turn in a node's input."""
    fields = getattr(state, "__dict__", state)
    channels = fields.values() if isinstance(fields, dict) else [state]
    lasts = [channel[-1] for channel in channels if isinstance(channel, list) and channel]
    return [call for last in lasts if isinstance(last, AIMessage) for call in last.tool_calls]
