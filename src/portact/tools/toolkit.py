"""A set of actions with distinct names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from portact.amounts import check_amount
from portact.calls.output import ActionOutput
from portact.errors import DefinitionError
from portact.frameworks import find_adapter
from portact.tools.action import Arguments, BaseAction, as_action
from portact.tools.formats import exporter_for
from portact.tools.function import FunctionAction
from portact.tools.options import DEPENDENT, Options, is_safe_option, refuse_unknown, scope_function

if TYPE_CHECKING:
    from portact.tools.framework_types import LangChainTool, PydanticAITool, SmolagentsTool


class _ToolkitContext(Protocol):
    """A sync and async context manager that connects to a server and gives its `Toolkit`."""

    def __enter__(self) -> Toolkit: ...
    def __exit__(self, *failure: object) -> None: ...
    async def __aenter__(self) -> Toolkit: ...
    async def __aexit__(self, *failure: object) -> None: ...


class Toolkit:
    """Actions that are exported together, and called by their own name or by the exported one.

    Args:
        actions: Actions, plain functions, or any supported framework's tools.
        defaults: Options for the actions that do not set them. Retries and caching reach only the
            actions for which they are safe, and `policies` go around an action's own.
    """

    def __init__(self, actions: Iterable[Any], **defaults: Unpack[Options]) -> None:
        refuse_unknown(defaults)
        if isinstance(actions, BaseAction | str | Mapping) or callable(actions):
            raise DefinitionError(f"A Toolkit takes a list of tools, and got one {type(actions).__name__}.")
        self._actions: list[BaseAction] = []
        self._by_name: dict[str, BaseAction] = {}
        for action in actions:
            self._add(_with_defaults(_as_action(action), defaults))

    @staticmethod
    def from_mcp(
        server: Any,
        *,
        trust_hints: bool = False,
        startup_timeout: float | None = None,
        **defaults: Unpack[Options],
    ) -> _ToolkitContext:
        """The tools of an MCP server, for `with` or `async with`. Both serve sync and async callers.

        Entering raises a `ConnectionError` if the server cannot be used. A malformed tool is logged and
        skipped. Leaving closes the connection, and ends the server's process if it was started here.

        Args:
            server: A URL, `StdioServerParameters`, a server in this process, a transport, a `Client`
                that is not yet open, or `{"mcpServers": {...}}`.
            trust_hints: Believe the server when it says that a tool is read-only or idempotent.
            startup_timeout: Seconds to connect and list the tools. By default `timeout`, but at least 15.
            defaults: Options for every tool. `timeout` is 30 seconds unless it is given.
        """
        refuse_unknown(defaults)
        check_amount("timeout", defaults.get("timeout"))
        check_amount("startup_timeout", startup_timeout)
        adapter: Any = find_adapter("mcp")
        opening: _ToolkitContext = adapter.client(
            server, trust_hints=trust_hints, startup_timeout=startup_timeout, defaults=defaults
        )
        return opening

    def invoke(
        self, name: str, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """Call an action by name, as `BaseAction.invoke` does. An unknown name is a failure."""
        if (action := self._by_name.get(name)) is None:
            return self._unknown(name)
        return action.invoke(arguments, **_given(deps=deps, call_id=call_id))

    async def ainvoke(
        self, name: str, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """`invoke`, for async callers."""
        if (action := self._by_name.get(name)) is None:
            return self._unknown(name)
        return await action.ainvoke(arguments, **_given(deps=deps, call_id=call_id))

    def as_tools(self, framework: str, **kwargs: Any) -> list[Any]:
        """A native tool for each action, from the adapter of that name. `kwargs` go to the adapter."""
        exporter = exporter_for(framework)
        return exporter.fit_together([action.as_tool(framework, **kwargs) for action in self], kwargs)

    def as_smolagent_tools(self, **kwargs: Any) -> list[SmolagentsTool]:
        """A `smolagents.Tool` for each action."""
        return self.as_tools("smolagents", **kwargs)

    def as_langchain_tools(self, **kwargs: Any) -> list[LangChainTool]:
        """A `BaseTool` for each action, for LangChain and LangGraph."""
        return self.as_tools("langchain", **kwargs)

    def as_pydantic_ai_tools(self, **kwargs: Any) -> list[PydanticAITool]:
        """A `pydantic_ai.Tool` for each action."""
        return self.as_tools("pydantic_ai", **kwargs)

    def as_openai_tools(self, *, strict: bool = False, provider: str | None = None) -> list[dict[str, Any]]:
        """A Chat Completions tool definition for each action, as a list that `provider` accepts."""
        return self.as_tools("openai", strict=strict, provider=provider)

    def as_mcp_server(
        self, name: str = "portact", *, instructions: str | None = None, deps: Any = None
    ) -> Any:
        """A `Server` of the official MCP SDK. `deps` goes to the `ActionContext` of every call."""
        adapter: Any = find_adapter("mcp")
        return adapter.server(self, name=name, instructions=instructions, deps=deps)

    def __iter__(self) -> Iterator[BaseAction]:
        return iter(self._actions)

    def __len__(self) -> int:
        return len(self._actions)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name if isinstance(name, str) else name in self._actions

    def __getitem__(self, name: str) -> BaseAction:
        return self._by_name[name]

    def __repr__(self) -> str:
        return f"Toolkit({self._actions!r})"

    def _add(self, action: BaseAction) -> None:
        for name in (action.name, action.tool_name):
            if (other := self._by_name.get(name)) is not None:
                raise DefinitionError(
                    f"{_origin(other)} and {_origin(action)} are both called {name!r}. "
                    "Rename one with .with_options(name=...)."
                )
        self._by_name[action.name] = self._by_name[action.tool_name] = action
        self._actions.append(action)

    def _unknown(self, name: str) -> ActionOutput:
        known = ", ".join(action.tool_name for action in self) or "none"
        return ActionOutput(name, f"There is no tool called {str(name)[:100]!r}. The tools are: {known}.", 0)


def _given(**keywords: Any) -> dict[str, Any]:
    """Only the keywords that have a value, since an action may override `invoke` without them."""
    return {name: value for name, value in keywords.items() if value is not None}


def _as_action(thing: Any) -> BaseAction:
    if (found := as_action(thing)) is not None:
        return found
    if isinstance(thing, Toolkit | list | tuple):
        raise DefinitionError(
            f"One item is a whole {type(thing).__name__}. Unpack it, as in [*tools, other]."
        )
    if not callable(thing) or isinstance(thing, type):
        raise DefinitionError(
            f"{thing!r} is not an action, a tool or a function. If a class, instantiate it."
        )
    return FunctionAction(thing, None, None, {})


def _with_defaults(action: BaseAction, defaults: Mapping[str, Any]) -> BaseAction:
    if not defaults:
        return action
    subclasses = [cls for cls in type(action).__mro__ if cls not in BaseAction.__mro__]
    own = {*vars(action), *(name for cls in subclasses for name in vars(cls))} - {"scope"}
    if scope_function(action) is not None:  # An attribute of that name may be no option.
        own.add("scope")
    options = {name: value for name, value in defaults.items() if name not in own}
    kind = SimpleNamespace(**{k: options.get(k, getattr(action, k)) for k in ("read_only", "idempotent")})
    options = {name: value for name, value in options.items() if is_safe_option(kind, name)}
    for dependent, option in DEPENDENT.items():
        if option in own and not getattr(action, option):
            options.pop(dependent, None)
    if "policies" in defaults:
        options["policies"] = (*defaults["policies"], *action.policies)
    return action.with_options(**options)


def _origin(action: BaseAction) -> str:
    if source := vars(action).get("_source"):
        return f"{action.name!r} ({source})"
    source = action.execute if "execute" in vars(action) else type(action)
    return f"{action.name!r} ({getattr(source, '__qualname__', type(source).__name__)})"
