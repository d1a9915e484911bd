"""A CrewAI model that shows each action's own schema, and passes on what the model really sent."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from itertools import chain, count
from typing import Any, TypeVar

from crewai import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.utilities.string_utils import sanitize_tool_name

from portact import DefinitionError
from portact.adapter.driver import distinct_ids
from portact.schema.payload import as_dict
from portact_adapters.crewai.tool import ActionTool

__all__ = ["exact_tools"]

Model = TypeVar("Model")


def exact_tools(llm: Model) -> Model:
    """A copy of a CrewAI `LLM` through which actions behave as they do in every other framework.

    CrewAI forces each schema into strict mode, where a mapping can only be empty and recursion is cut. It
    also puts names in snake case, and answers malformed arguments itself. Other tools are left as they are.
    `SafeReactAgent` does this for you.
    """
    exact: Model = extended(llm, ExactTools)
    return exact


def extended(llm: Any, behaviour: type) -> Any:
    """CrewAI asks for a model's class in many places, so a wrapper would not do."""
    if not isinstance(llm, BaseLLM):
        raise DefinitionError(f"A {type(llm).__name__} is no CrewAI model. Pass crewai.LLM(...).")
    kind: type = type(llm)
    model = BaseLLM.__copy__(llm)  # One subclass copies itself by building a new client.
    if not isinstance(model, behaviour):
        model.__class__ = _subclass(behaviour, kind)
    return model


@cache
def _subclass(behaviour: type, base: type) -> type:
    return type(base.__name__, (behaviour, base), {"__module__": __name__})


class _Exact(dict[str, Any]):
    """A tool's definition that is not to be rewritten."""


class ExactTools:
    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        ours = {name: tool for name, tool in offered(kwargs).items() if isinstance(tool, ActionTool)}
        shown = tools and [_shown(tool, ours) for tool in tools]
        answer = super().call(messages, shown, *args, **kwargs)  # type: ignore[misc]
        calls = list(_chat_calls(answer))
        for each, own_id in zip(calls, distinct_ids(each.get("id") for each in calls), strict=True):
            each["id"], function = own_id, _fields(each["function"])
            if sanitize_tool_name(function["name"]) in ours:
                function["arguments"] = json.dumps(as_dict(function["arguments"]), ensure_ascii=False)
        return answer

    def _convert_tools_for_interference(self, tools: list[Any]) -> list[Any]:
        """The OpenAI provider applies strict mode a second time, whatever the definition says."""
        convert = super()._convert_tools_for_interference  # type: ignore[misc]
        if not isinstance(self, OpenAICompletion):
            return list(convert(tools))
        return [dict(tool) if isinstance(tool, _Exact) else convert([tool])[0] for tool in tools]


def offered(request: dict[str, Any]) -> dict[str, Any]:
    """The tools behind a request, by CrewAI's names for them: in snake case, numbered if they clash."""
    lists = (getattr(request.get(holder), "tools", None) for holder in ("from_task", "from_agent"))
    named: dict[str, Any] = {}
    for tool in next(filter(None, lists), ()):
        stem = sanitize_tool_name(tool.name)
        names = chain([stem], (sanitize_tool_name(f"{stem}_{number}") for number in count(2)))
        named[next(name for name in names if name not in named)] = tool
    return named


def _shown(definition: dict[str, Any], ours: dict[str, ActionTool]) -> dict[str, Any]:
    name = definition.get("function", {}).get("name")
    if (tool := ours.get(name)) is None:
        return definition
    function = {
        "name": tool.name
        if sanitize_tool_name(tool.name) == name
        else name,  # A call must find its way back.
        "description": tool.description,
        "parameters": tool.action._parameters.exported(),
    }
    return _Exact(type="function", function=function)


def _chat_calls(answer: Any) -> Iterator[dict[str, Any]]:
    """The calls in the Chat Completions form. In the others, arguments come already parsed."""
    for each in answer if isinstance(answer, list) else ():
        if (fields := _fields(each)).get("function"):
            yield fields


def _fields(thing: Any) -> dict[str, Any]:
    return thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
