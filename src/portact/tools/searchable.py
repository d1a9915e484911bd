"""`search_tools` and `call_tool`: the two fixed tools that stand for all the actions of a toolkit."""

from __future__ import annotations

import copy
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import WithJsonSchema

from portact.calls.arguments.parameters import Parameters
from portact.calls.context import ActionContext
from portact.calls.dispatch import ActionCall, Dispatcher
from portact.calls.spec import ActionSpec, definition_of, parameters_of
from portact.errors import ActionError, DefinitionError
from portact.log import logger
from portact.schema.outline import outline
from portact.schema.payload import as_dict
from portact.tools.action import BaseAction
from portact.tools.options import given_options

if TYPE_CHECKING:
    from portact.search.embeddings import Embed
    from portact.tools.toolkit import Toolkit

# The characters that a tool's schema and its description may take: among other results, and alone.
_SCHEMA_ROOM, _SCHEMA_ROOM_ALONE = 2_500, 30_000
_DESCRIPTION_ROOM, _DESCRIPTION_ROOM_ALONE = 500, 10_000

# Strict mode and Gemini cannot express an object with open keys, so text is asked for. Both are accepted.
_JsonText = Annotated[Any, WithJsonSchema({"type": "string", "contentMediaType": "application/json"})]


class CatalogueTool(BaseAction):
    """A tool that stands for the actions of `catalogue`. A toolkit applies its changes to those."""

    def __init__(self, catalogue: Toolkit) -> None:
        self.catalogue = catalogue

    def with_catalogue(self, catalogue: Toolkit) -> Self:
        """A copy that stands for other actions."""
        other = copy.copy(self)
        other.catalogue = catalogue
        return other


class SearchTools(CatalogueTool):
    """The tool with which a model finds actions."""

    name = "search_tools"
    description = (
        "Find tools for a task. Many more exist than are listed, so search before you say that none fits.\n\n"
        "It gives each tool's name, description and parameters. Run one with call_tool."
    )
    read_only = True
    mask_errors = True  # An embedding service's error is no business of the model's.
    max_output_chars = None  # Each result is shortened by itself, so that none is lost.

    def __init__(self, catalogue: Toolkit, limit: int, embed: Embed | None) -> None:
        super().__init__(catalogue)
        self._limit, self._embed = limit, embed

    def execute(self, query: str, context: ActionContext) -> list[dict[str, Any]] | str:
        """Search the catalogue.

        Args:
            query: A few words for what the tool should do, or its exact name.
        """
        found = self.catalogue.search(query, limit=self._limit, deps=context.deps, embed=self._embed)
        results = []
        for action in found:
            try:
                results.append(_described(action, is_alone=False))
            except DefinitionError:  # A schema that is built at first use may prove faulty only now.
                logger.exception("Action %r is left out of a search", action.name)
                continue
            if "note" in results[-1] and query.strip() in (action.name, action.tool_name):
                return [_described(action, is_alone=True)]
        return results or "No tool matches. Search again with other words."


class CallTool(CatalogueTool, Dispatcher):
    """The tool through which a model calls any action."""

    name = "call_tool"
    description = "Run a tool that search_tools has found."

    @property
    def read_only(self) -> bool:  # type: ignore[override]
        """Whether no call through it has a side effect."""
        return all(action.read_only for action in self.catalogue)

    @property
    def inner_actions(self) -> Toolkit:
        return self.catalogue

    def dispatch(self, payload: Any) -> ActionCall | None:
        sent = as_dict(payload)
        name = sent.get("name")
        if not isinstance(name, str) or not sent.keys() <= {"name", "arguments"}:
            return None
        if name not in self.catalogue:
            return None
        try:
            action: ActionSpec = self.catalogue[name]
            definition_of(action)
        except (KeyError, DefinitionError):
            return None
        arguments, parameters = sent.get("arguments"), parameters_of(action)
        if parameters.takes_decimals and isinstance(payload, str) and isinstance(arguments, dict):
            with suppress(ActionError):  # The call itself reports it.
                arguments = parameters.with_exact_decimals(arguments, payload, is_rounded=False)
        return ActionCall(action, arguments)

    def payload_for(self, call: ActionCall) -> Any:
        return {"name": call.action.tool_name, "arguments": as_dict(call.payload)}

    def execute(self, name: str, context: ActionContext, arguments: _JsonText = "{}") -> None:
        """Explain why a call was not dispatched.

        Args:
            name: The tool's exact name.
            arguments: The tool's arguments as a JSON object, such as {"id": 7}.
        """
        if name in self.catalogue:
            definition_of(self.catalogue[name])  # It raises if the action is faulty.
            raise ActionError(f"{name} did not run. Call it again, with its name written out.")
        raise ActionError(f"{self.catalogue._no_such_tool(name, context.deps)} Use search_tools to find one.")

    def _read_parameters(self) -> Parameters:
        if options := given_options(self):
            raise DefinitionError(
                f"{', '.join(options)} would be ignored, as a call takes the options of the action that it "
                "names. Give options to the toolkit, as in Toolkit(tools, timeout=10)."
            )
        return super()._read_parameters()


def _described(action: BaseAction, *, is_alone: bool) -> dict[str, Any]:
    """An action as a search result, shortened if it is long."""
    schema = parameters_of(action).exported()
    result: dict[str, Any] = {
        "name": action.tool_name,
        "description": action.tool_description[: _DESCRIPTION_ROOM_ALONE if is_alone else _DESCRIPTION_ROOM],
        "parameters": outline(schema, _SCHEMA_ROOM_ALONE if is_alone else _SCHEMA_ROOM),
    }
    if result["parameters"] is not schema or result["description"] != action.tool_description:
        result["note"] = "Shortened." if is_alone else "Shortened. Search for its exact name to read more."
    return result
