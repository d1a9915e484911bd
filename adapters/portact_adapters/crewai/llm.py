"""A CrewAI model that shows each action's own schema, and passes on what the model really sent."""

import json
from functools import cache
from itertools import chain, count
from typing import Any, TypeVar

from crewai import BaseLLM
from crewai.utilities.string_utils import sanitize_tool_name

from portact import DefinitionError
from portact.adapter import give_distinct_ids
from portact.adapter.schemas import tool_schema
from portact.adapter.values import as_dict
from portact_adapters.crewai._compat import ExactDefinition, ModelOverrides, check_overrides
from portact_adapters.crewai.media import with_files_shown
from portact_adapters.crewai.tool import ActionTool

__all__ = ["exact_tools"]

Model = TypeVar("Model")


def exact_tools(llm: Model) -> Model:
    """A copy of a CrewAI `LLM` through which actions behave as they do in every other framework.

    CrewAI forces each schema into strict mode, where a mapping can only be empty and recursion is cut. It
    also puts names in snake case, and answers malformed arguments itself. Other tools are left as they are.
    The copy also shows the model an action's `Media`. `SafeReactAgent` does this for you.
    """
    exact: Model = with_mixin(llm, ExactTools)
    return exact


def with_mixin(llm: Any, mixin: type) -> Any:
    """A copy of `llm` whose class also has `mixin`. CrewAI checks a model's class, so a wrapper fails."""
    if not isinstance(llm, BaseLLM):
        raise DefinitionError(f"A {type(llm).__name__} is no CrewAI model. Pass crewai.LLM(...).")
    kind: type = type(llm)
    model = BaseLLM.__copy__(llm)  # One subclass copies itself by building a new client.
    if not isinstance(model, mixin):
        model.__class__ = _subclass(mixin, kind)
    return model


@cache
def _subclass(mixin: type, base: type) -> type:
    return type(base.__name__, (mixin, base), {"__module__": __name__})


class ExactTools(ModelOverrides):
    """The mixin behind `exact_tools`."""

    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        ours = {name: tool for name, tool in offered_tools(kwargs).items() if isinstance(tool, ActionTool)}
        check_overrides(self, exact_tools=bool(ours))
        shown = tools and [_definition(tool, ours) for tool in tools]
        answer = super().call(with_files_shown(self, messages), shown, *args, **kwargs)  # type: ignore[misc]
        if isinstance(answer, list):
            # Only the Chat Completions form has `function`. In the others, arguments come already parsed.
            calls = [call for call in map(_fields, answer) if call.get("function")]
            give_distinct_ids(calls, "id")
            for function in (_fields(call["function"]) for call in calls):
                if sanitize_tool_name(function["name"]) in ours:
                    function["arguments"] = json.dumps(as_dict(function["arguments"]), ensure_ascii=False)
        return answer

    async def acall(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return await super().acall(with_files_shown(self, messages), *args, **kwargs)  # type: ignore[misc]


def offered_tools(request: dict[str, Any]) -> dict[str, Any]:
    """The tools behind a request, by CrewAI's names for them: in snake case, numbered if they clash."""
    lists = (getattr(request.get(holder), "tools", None) for holder in ("from_task", "from_agent"))
    named: dict[str, Any] = {}
    for tool in next(filter(None, lists), ()):
        stem = sanitize_tool_name(tool.name)
        names = chain([stem], (sanitize_tool_name(f"{stem}_{number}") for number in count(2)))
        named[next(name for name in names if name not in named)] = tool
    return named


def _definition(original: dict[str, Any], ours: dict[str, ActionTool]) -> dict[str, Any]:
    name = original.get("function", {}).get("name")
    if (tool := ours.get(name)) is None:
        return original
    if sanitize_tool_name(tool.name) == name:  # A numbered name stays, or its calls would reach another tool.
        name = tool.name
    function = {"name": name, "description": tool.description, "parameters": tool_schema(tool.action)}
    return ExactDefinition(type="function", function=function)


def _fields(thing: Any) -> dict[str, Any]:
    return thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
