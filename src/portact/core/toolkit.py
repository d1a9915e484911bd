"""A set of actions with distinct names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, Protocol, Unpack

from portact.adapter import find_adapter
from portact.core.action import Arguments, BaseAction, imported
from portact.core.function import FunctionAction
from portact.core.options import DEPENDENT, Options, refuse_unknown, suits
from portact.core.output import ActionOutput
from portact.errors import DefinitionError


class _Opening(Protocol):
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
    ) -> _Opening:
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
        adapter: Any = find_adapter("mcp")
        opening: _Opening = adapter.client(
            server, trust_hints=trust_hints, startup_timeout=startup_timeout, defaults=defaults
        )
        return opening

    def invoke(self, name: str, arguments: Arguments = None) -> ActionOutput:
        """Call an action by name. An unknown name is a failure that lists the known ones."""
        action = self._by_name.get(name)
        return self._unknown(name) if action is None else action.invoke(arguments)

    async def ainvoke(self, name: str, arguments: Arguments = None) -> ActionOutput:
        action = self._by_name.get(name)
        return self._unknown(name) if action is None else await action.ainvoke(arguments)

    def as_tools(self, framework: str, **kwargs: Any) -> list[Any]:
        return find_adapter(framework).fit_together(
            [action.as_tool(framework, **kwargs) for action in self], kwargs
        )

    def as_smolagent_tools(self, **kwargs: Any) -> list[Any]:
        return self.as_tools("smolagents", **kwargs)

    def as_langchain_tools(self, **kwargs: Any) -> list[Any]:
        return self.as_tools("langchain", **kwargs)

    def as_pydantic_ai_tools(self, **kwargs: Any) -> list[Any]:
        return self.as_tools("pydantic_ai", **kwargs)

    def as_openai_tools(self, *, strict: bool = False, provider: str | None = None) -> list[dict[str, Any]]:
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


def _as_action(thing: Any) -> BaseAction:
    if (found := imported(thing)) is not None:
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
    own = {
        *vars(action),
        *(name for cls in type(action).__mro__ if cls is not BaseAction for name in vars(cls)),
    }
    options = {name: value for name, value in defaults.items() if name not in own}
    kind = SimpleNamespace(**{k: options.get(k, getattr(action, k)) for k in ("read_only", "idempotent")})
    options = {name: value for name, value in options.items() if suits(kind, name)}
    for dependent, option in DEPENDENT.items():
        if option in own and not getattr(action, option):
            options.pop(dependent, None)
    if "policies" in defaults:
        options["policies"] = (*defaults["policies"], *action.policies)
    return action.with_options(**options)


def _origin(action: BaseAction) -> str:
    if "_source" in vars(action):
        return f"{action.name!r} ({vars(action)['_source']})"
    source = action.execute if "execute" in vars(action) else type(action)
    return f"{action.name!r} ({getattr(source, '__qualname__', type(source).__name__)})"
