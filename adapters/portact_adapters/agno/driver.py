"""Runs an Agno `Agent` or `Team` for the guard."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from agno.agent import Agent
from agno.team import Team
from agno.tools import Function

from portact import ResumeError, adapter
from portact.adapter import AskedCall, FrameworkDriver, Job, Message, Outcome, Paused, Question, Reply, Run
from portact.adapter.runtime import reachable
from portact.adapter.values import as_data
from portact_adapters.agno import models
from portact_adapters.agno.messages import media_fields, to_message, to_native
from portact_adapters.agno.tools import ActionToolkit, repairing


class AgnoDriver(FrameworkDriver):
    """Gives each run a copy of the agent, and so a session of its own unless one is named."""

    agent_types = Agent, Team
    may_refuse_history = True
    can_continue = True
    from_message: Any = staticmethod(to_native)

    def __init__(self, agent: Agent | Team) -> None:
        super().__init__(agent)
        self.output_type = agent.output_schema

    async def arun(self, run: Run, question: Question) -> Outcome:
        progress = [] if question.resume else self.native_history(question.progress)
        agent = _copy_for(run, self.agent, progress)
        agent.additional_input = [*(agent.additional_input or ()), *self.native_history(question.history)]
        # Only its stream of events tells a guardrail's refusal from any other error.
        options = {**question.options, "stream": True, "stream_events": False, "yield_run_output": True}
        agent.output_schema = options.pop("output_schema", agent.output_schema)
        if question.deps is not None and not callable(question.deps):  # Agno would call it.
            options["dependencies"] = {**options.get("dependencies", {}), "deps": question.deps}
        if not question.resume:
            for name, files in media_fields(question.media).items():
                options[name] = [*(options.get(name) or ()), *files]
        start = agent.acontinue_run if question.resume else agent.arun
        *_, output = [event async for event in start(question.resume or question.query, **options)]
        if getattr(output, "error_type", None) in ("input_check_error", "output_check_error"):
            run.refuse("blocked", output.content)
        if getattr(output, "status", None) not in ("COMPLETED", "PAUSED"):
            raise RuntimeError(output.content)
        if output.is_paused:
            for call in (requirement.tool_execution for requirement in output.active_requirements):
                run.tool_call(call.tool_name, call.tool_args, call_id=call.tool_call_id).pause()
            return Paused(output.active_requirements, output, state=output)
        answer = output.content
        if isinstance(answer, str):
            if agent.output_schema and agent.parse_response:
                run.refuse("error", "The answer does not fit the agent's output_schema.")
            for message in output.messages:  # Agno puts what was said between calls before the answer.
                if message.tool_calls and not message.from_history and answer != output.messages[-1].content:
                    answer = answer.removeprefix(message.get_content_string())
        return Outcome(answer, output)

    def action_named(self, name: str) -> Any:
        """Only Agno runs the hooks that see a result, so with any the model is asked to call again."""
        for part in reachable(self.agent):
            if issubclass(type(part), Agent | Team | Function) and part.tool_hooks:
                return None
            if issubclass(type(part), Function) and part.post_hook:
                return None
        return super().action_named(name)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        for requirement in paused.state.active_requirements:
            if requirement.needs_confirmation and answer is True:
                requirement.confirm()
            elif requirement.needs_confirmation and answer is False:
                requirement.reject()
        if paused.state.active_requirements:
            raise ResumeError("Give True or False as the answer, or first resolve each item of `output`.")
        return replace(question, resume=paused.state)

    def to_messages(self, native: Any) -> list[Message]:
        return [to_message(native)]

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: options[name] for name in ("user_id", "session_id") if name in options}

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        names = "session_id", "user_id", "add_history_to_context"
        session_id, user_id, is_shown = (question.options.get(n, getattr(self.agent, n)) for n in names)

        async def read() -> list[Message]:
            session = await self.agent.aget_session(session_id, user_id=user_id)
            return list(map(to_message, session.get_messages(skip_roles=["system"]))) if session else []

        return Job(read) if self.agent.db and session_id and is_shown else None


def _copy_for(run: Run, original: Any, progress: Sequence[Any] = ()) -> Any:
    """A copy whose models, and whose members' models, report to `run`."""
    # As in any run, this gives the agent a lasting id, and fills in its default models.
    initialize = original.initialize_team if isinstance(original, Team) else original.initialize_agent
    initialize()
    agent = copy(original)
    for name in "model", "reasoning_model", "parser_model", "output_model", "followup_model":
        if model := getattr(agent, name):
            setattr(agent, name, _reporting(model, run, progress if name == "model" else ()))
    if config := agent.fallback_config:
        kinds = "on_error", "on_rate_limit", "on_context_overflow"
        spare = {kind: [_reporting(each, run, progress) for each in getattr(config, kind)] for kind in kinds}
        agent.fallback_config = replace(config, **spare)
    if isinstance(agent, Team) and isinstance(agent.members, list):
        agent.members = [_copy_for(run, member) for member in agent.members]
    return agent


def _reporting(model: Any, run: Run, progress: Sequence[Any]) -> Any:
    """A copy of `model` that reports to `run`. In Agno the model sends requests, and also calls tools."""

    async def send(**given: Any) -> Any:
        with start_request(given) as request:
            response = await models.ask(model, **given)
            request.reply(_reply(model, [response], response.tool_calls))
        return response

    async def stream(**given: Any) -> AsyncIterator[Any]:
        pieces = []
        with start_request(given) as request:
            async for piece in models.stream(model, **given):
                pieces.append(piece)
                run.on_text(piece.content or "")
                yield piece
            calls = model.parse_tool_calls([call for piece in pieces for call in piece.tool_calls or ()])
            request.reply(_reply(model, pieces, calls))

    def start_request(given: dict[str, Any]) -> Any:
        tools = given.get("tools") or ()
        prompt = [tools, *((message.content, message.tool_calls) for message in given["messages"])]
        names = [tool["function"]["name"] for tool in tools if "function" in tool]
        return run.model_request(model.id, prompt, tools=names)

    async def call_tools(function_calls: list[Any], **given: Any) -> AsyncIterator[Any]:
        # Pause only for the calls that need approval. Agno skips its check for those that were confirmed.
        for call in () if given.get("skip_pause_check") else function_calls:
            toolkit = call.function.source_toolkit
            if call.function.requires_confirmation and isinstance(toolkit, ActionToolkit):
                is_needed = await adapter.needs_approval(toolkit.action, call.arguments, adapter.Origin())
                call.function = call.function.model_copy()
                call.function.requires_confirmation = is_needed
        async for event in type(model).arun_function_calls(copied, function_calls, **given):
            yield event

    async def call_tool(call: Any) -> Any:
        with run.tool_call(call.function.name, call.arguments, call_id=call.call_id) as report:
            success, *rest = await _noting_denial(model, call, run)
            result: Any = call.result
            # A generator, such as a team's delegation to a member, does its work only while it is read.
            if isinstance(call.result, Iterator | AsyncIterator):
                is_async = isinstance(result, AsyncIterator)
                try:
                    items = [i async for i in result] if is_async else await to_thread(list, result)
                except Exception as error:
                    items, success, call.error = [], False, str(error)
                call.result = iter(items)
                result = "".join(str(getattr(item, "content", item) or "") for item in items)
            report.result(call.error or getattr(result, "content", result), failed=success is not True)
        return success, *rest

    def respond(**given: Any) -> Any:
        # A team takes only one message as input, so the calls so far are added after it here.
        present = {message.id for message in given["messages"]}
        given["messages"].extend(message for message in progress if message.id not in present)
        if not run.streaming:
            given["stream_model_response"] = False
        return type(model).aresponse_stream(copied, **given)

    copied = repairing(model)
    copied.parse_tool_calls = partial(models.join_calls, model)
    copied.ainvoke, copied.ainvoke_stream, copied.aresponse_stream = send, stream, respond
    copied.arun_function_calls, copied.arun_function_call = call_tools, call_tool
    return copied


async def _noting_denial(model: Any, call: Any, run: Run) -> Any:
    """Make a call, and tell `run` if a hook kept it from its tool. One more hook, the last, shows that."""
    function, reached = call.function, []

    def last_hook(function_call: Any, arguments: dict[str, Any]) -> Any:
        reached.append(True)
        return function_call(**arguments)

    has_pre_hook = function.pre_hook and not isinstance(function.source_toolkit, ActionToolkit)
    if not function.tool_hooks and not has_pre_hook:
        return await model.arun_function_call(call)
    call.function = function.model_copy()
    call.function.tool_hooks = [*(function.tool_hooks or ()), last_hook]
    try:
        return await model.arun_function_call(call)
    finally:
        if not reached:
            run.note_denied_call()


def _reply(model: Any, pieces: list[Any], calls: Any) -> Reply:
    usage = [piece.response_usage for piece in pieces if piece.response_usage]
    written = sum(each.output_tokens for each in usage)
    most = getattr(model, "max_tokens", None) or getattr(model, "max_output_tokens", None)
    thinking = {
        "reasoning_content": "".join(piece.reasoning_content or "" for piece in pieces),
        "provider_data": {
            key: value for piece in pieces for key, value in (piece.provider_data or {}).items()
        },
    }
    return Reply(
        text="".join(piece.content or "" for piece in pieces),
        calls=[AskedCall(c["function"]["name"], c["function"].get("arguments")) for c in calls or ()],
        finish_reason="length" if most and written >= most else None,  # Agno drops the real one.
        input_tokens=sum(each.input_tokens for each in usage) or None,
        output_tokens=written or None,
        cached_tokens=sum(each.cache_read_tokens for each in usage),
        provider_data={"agno": as_data(thinking)} if thinking["reasoning_content"] else None,
    )
