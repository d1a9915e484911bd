"""A set of actions with distinct names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from portact.amounts import check_amount
from portact.calls.availability import is_available
from portact.calls.output import ActionOutput
from portact.concurrency.job import is_async
from portact.concurrency.waiting import AWAITING, BLOCKING, complete
from portact.errors import DefinitionError, MissingExtra, closest_names, did_you_mean
from portact.frameworks import find_adapter
from portact.tools.action import Arguments, BaseAction, as_action
from portact.tools.defaults import is_copy_with_defaults, with_defaults
from portact.tools.formats import exporter_for
from portact.tools.function import FunctionAction
from portact.tools.method import MethodAction, actions_of, needs_instance
from portact.tools.options import (
    Options,
    refuse_unknown,
)
from portact.tools.sdks.answering import answer_reply
from portact.tools.searchable import CallTool, CatalogueTool, SearchTools

if TYPE_CHECKING:
    from portact.search.embeddings import Embed
    from portact.tools.action_index import ActionIndex
    from portact.tools.framework_types import LangChainTool, PydanticAITool, SmolagentsTool

_MOST_NAMES_LISTED = 30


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
            actions for which they are safe, `policies` go around an action's own, and `available` holds as
            well as an action's own.

    Attributes:
        skipped: For each tool that an import left out for a fault, the reason.
    """

    _index: ActionIndex | None = None

    def __init__(self, actions: Iterable[Any], **defaults: Unpack[Options]) -> None:
        refuse_unknown(defaults)
        if isinstance(actions, BaseAction | str | Mapping) or callable(actions):
            raise DefinitionError(f"A Toolkit takes a list of tools, and got one {type(actions).__name__}.")
        self._actions: list[BaseAction] = []
        self._by_name: dict[str, BaseAction] = {}
        self.skipped: dict[str, str] = dict(actions.skipped) if isinstance(actions, Toolkit) else {}
        for action in _changed(map(_as_action, actions), lambda action: with_defaults(action, defaults)):
            self._add(action)

    @staticmethod
    def from_object(instance: object, **defaults: Unpack[Options]) -> Toolkit:
        """The methods of `instance` that have `@action` above them. `defaults` are options for them all."""
        return Toolkit(actions_of(instance), **defaults)

    @staticmethod
    def from_openapi(
        spec: Mapping[str, Any] | str | PathLike[str],
        *,
        base_url: str | None = None,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        headers: Mapping[str, str] | Callable[[Any], Mapping[str, str]] | None = None,
        auth: Any = None,
        fixed: Mapping[str, Any] | None = None,
        **defaults: Unpack[Options],
    ) -> Toolkit:
        """An action for each operation of a REST API. A faulty operation is left out, and named in `skipped`.

        Args:
            spec: A Swagger 2.0, OpenAPI 3.0 or 3.1 document: a dict, or the path or URL of JSON or YAML.
            base_url: Replaces every server that the document names.
            include: Operation ids, tags and `"GET /path"`, literal or with `*`. By default, all.
            exclude: The same, for operations to leave out.
            headers: Sent with each request. A function of `deps` gives each caller's own.
            auth: A key or token, `(user, password)`, an `httpx.Auth`, a dict of those by security scheme,
                or a function of `deps` that gives any of these.
            fixed: Values of parameters, which the model then does not see. Each may be a function of `deps`.
            defaults: Options for every action. With no `timeout`, a request gets 30 seconds.
        """
        refuse_unknown(defaults)
        try:
            from portact.tools.openapi.load import load_actions

            actions, skipped = load_actions(spec, base_url, include, exclude, headers, auth, fixed)
        except ModuleNotFoundError as error:
            raise MissingExtra.naming("openapi", error) from error
        toolkit = Toolkit(actions, **defaults)
        toolkit.skipped = skipped
        return toolkit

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
        In between, a lost session is renewed, and the toolkit follows the server's list of tools.

        Args:
            server: A URL, `StdioServerParameters`, a server in this process, a transport, a `Client`
                that is not yet open, a function that makes one of these, or `{"mcpServers": {...}}`.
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

    def __add__(self, other: Toolkit | list[Any] | tuple[Any, ...]) -> Toolkit:
        """A toolkit with the actions of both. A name that both have is an error."""
        if not isinstance(other, Toolkit | list | tuple):
            return NotImplemented
        joined = self._derived([*self, *other])
        if isinstance(other, Toolkit):
            joined.skipped |= other.skipped
        return joined

    def __radd__(self, other: list[Any] | tuple[Any, ...]) -> Toolkit:
        return Toolkit(other) + self if isinstance(other, list | tuple) else NotImplemented

    def filter(self, keep: Callable[[BaseAction], object]) -> Toolkit:
        """A toolkit of the actions for which `keep` is true, such as `lambda action: action.read_only`."""
        if not callable(keep) or is_async(keep):
            raise DefinitionError(f"filter got {keep!r:.80}. Give a sync function of an action.")
        return self._derived(_changed(self, lambda action: action if keep(action) else None))

    def prefixed(self, prefix: str) -> Toolkit:
        """A toolkit whose actions have `prefix`, such as `"github_"`, in front of their names."""
        if not isinstance(prefix, str):
            raise DefinitionError(f'prefix is {prefix!r:.80}. Give text, such as "github_".')
        return self._derived(_changed(self, lambda action: action.with_options(name=prefix + action.name)))

    def available_to(self, deps: Any) -> Toolkit:
        """A toolkit of the actions that this caller may use, by their option `available`."""
        return self._derived(action for action in self if is_available(action, deps))

    def search(
        self, query: str, limit: int = 5, *, deps: Any = None, embed: Embed | None = None
    ) -> list[BaseAction]:
        """The actions that best fit `query`, best first. One of exactly that name comes before all others.

        Args:
            deps: The caller. Actions that are not `available` to them are left out.
            embed: Takes a list of texts, and gives a vector for each. With it, meaning counts as well as
                words. The actions are embedded once, as long as the same function is given.
        """
        from portact.tools.action_index import ActionIndex  # Most programs never search.

        if not isinstance(query, str):
            raise DefinitionError(f"query is {query!r:.80}. Give text.")
        _check_search_options(limit, embed)
        index, actions = self._index, self._actions
        if index is None or index.actions is not actions:
            index = self._index = ActionIndex(actions)
        ranked = index.rank(query, embed)
        if (named := self._by_name.get(query.strip())) is not None:
            ranked = iter([named, *(action for action in ranked if action is not named)])
        return list(islice((action for action in ranked if is_available(action, deps)), limit))

    def searchable(
        self, pinned: Iterable[Any] = (), *, limit: int = 5, embed: Embed | None = None
    ) -> Toolkit:
        """A toolkit of the `pinned` actions, `search_tools` and `call_tool`, which reach all of these.

        Args:
            pinned: Actions, or their names, that the model is shown without searching.
            limit: How many actions one search gives.
            embed: As for `search`.
        """
        _check_search_options(limit, embed)
        if isinstance(pinned, str | BaseAction) or not isinstance(pinned, Iterable):
            raise DefinitionError(f"pinned is {pinned!r:.80}. Give a list of actions or names.")
        catalogue = self._unwrapped()
        shown = [catalogue._pinned(each) for each in pinned]
        if outside := [action for action in shown if action.name not in catalogue]:
            catalogue += outside
        return catalogue._derived([*shown, SearchTools(catalogue, limit, embed), CallTool(catalogue)])

    def invoke(
        self, name: str, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """Call an action by name, as `BaseAction.invoke` does. An unknown name is a failure."""
        if (action := self._by_name.get(name)) is None:
            return ActionOutput(name, self._no_such_tool(name, deps), 0)
        return action.invoke(arguments, **_given(deps=deps, call_id=call_id))

    async def ainvoke(
        self, name: str, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """`invoke`, for async callers."""
        if (action := self._by_name.get(name)) is None:
            return ActionOutput(name, self._no_such_tool(name, deps), 0)
        return await action.ainvoke(arguments, **_given(deps=deps, call_id=call_id))

    def answer(self, reply: Any, deps: Any = None) -> list[Any]:
        """Run the tool calls in an SDK's reply, and give the messages to append: the reply, then the results.

        The list is empty if the reply is the final answer. No call of a reply that was cut off is run.
        If such a reply has no calls, this raises `ModelError`.

        Args:
            reply: A whole reply of `openai`, `anthropic`, `google-genai` or `boto3`, or its dict.
        """
        return complete(answer_reply(self, reply, deps, BLOCKING))

    async def aanswer(self, reply: Any, deps: Any = None) -> list[Any]:
        """`answer`, for async callers."""
        return await answer_reply(self, reply, deps, AWAITING)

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
        if (action := self._by_name.get(name)) is None:
            names = [each.name for each in self]
            nearest = ", ".join(closest_names(str(name)[:100], names, cutoff=0, most=5))
            raise KeyError(f"There is no tool called {name!r:.100}. The nearest are: {nearest or 'none'}.")
        return action

    def __repr__(self) -> str:
        return f"Toolkit({self._actions!r})"

    def _add(self, action: BaseAction) -> None:
        for name in (action.name, action.tool_name):
            if (other := self._by_name.get(name)) is None:
                continue
            remedy = "Rename one with .with_options(name=...), or a whole toolkit with .prefixed(...)."
            if isinstance(action, CatalogueTool) and isinstance(other, CatalogueTool):
                remedy = "Join the toolkits first, as in (first + second).searchable()."
            raise DefinitionError(
                f"{_origin(other)} and {_origin(action)} are both called {name!r}. {remedy}"
            )
        self._by_name[action.name] = self._by_name[action.tool_name] = action
        self._actions.append(action)

    def _derived(self, actions: Iterable[Any]) -> Toolkit:
        derived = Toolkit(actions)
        derived.skipped = dict(self.skipped)
        return derived

    def _unwrapped(self) -> Toolkit:
        """This toolkit, with the actions behind any `search_tools` and `call_tool` in their place."""
        tools = [action for action in self if isinstance(action, CatalogueTool)]
        if not tools:
            return self
        behind = {id(action): action for tool in tools for action in tool.catalogue}
        own = [
            action for action in self if not isinstance(action, CatalogueTool) and id(action) not in behind
        ]
        return self._derived([*behind.values(), *own])

    def _pinned(self, given: Any) -> BaseAction:
        """The action to pin. This toolkit's own copy is taken, as that has the toolkit's options."""
        if isinstance(given, str):
            if given not in self:
                remedy = (
                    did_you_mean(given, list(self._by_name), 0.6) or "Give the name of one of its actions."
                )
                raise DefinitionError(f"pinned names {given!r}, which the toolkit lacks. {remedy}")
            return self[given]
        action = _as_action(given)
        own = self._by_name.get(action.name, action)
        if not is_copy_with_defaults(own, action):
            raise DefinitionError(
                f"The pinned {action.name!r} differs from the toolkit's action of that name. Pin it by its "
                "name, and give it its options before it goes into the toolkit."
            )
        return own

    def _no_such_tool(self, name: str, deps: Any) -> str:
        """What a model is told of an unknown name. Of many tools, only the nearest few are named."""
        name = str(name)[:100]
        if len(self) > _MOST_NAMES_LISTED:
            heading, known = "The nearest are", self.search(name, deps=deps)
        else:
            heading, known = "The tools are", list(self.available_to(deps))
        names = ", ".join(action.tool_name for action in known) or "none"
        return f"There is no tool called {name!r}. {heading}: {names}."


def _changed(
    actions: Iterable[BaseAction], change: Callable[[BaseAction], BaseAction | None]
) -> Iterator[BaseAction]:
    """`actions` after `change`, less those that it gives `None` for.

    `search_tools` and `call_tool` stay as they are, and the actions behind them are changed.
    """
    results: dict[int, tuple[BaseAction, BaseAction | None]] = {}

    def change_once(action: BaseAction) -> BaseAction | None:
        """A pinned action is also behind both tools. Separate copies would not share their limits."""
        if id(action) not in results:
            results[id(action)] = action, change(action)
        return results[id(action)][1]

    for action in actions:
        if isinstance(action, CatalogueTool):
            before = list(action.catalogue)
            after = [each for each in map(change_once, before) if each is not None]
            is_same = list(map(id, before)) == list(map(id, after))
            yield action if is_same else action.with_catalogue(action.catalogue._derived(after))
        elif (changed := change_once(action)) is not None:
            yield changed


def _check_search_options(limit: int, embed: Embed | None) -> None:
    check_amount("limit", limit, whole=True)
    if embed is not None and not callable(embed):
        raise DefinitionError(f"embed is {embed!r:.80}. Give a function from a list of texts to vectors.")


def _given(**keywords: Any) -> dict[str, Any]:
    """Only the keywords that have a value, since an action may override `invoke` without them."""
    return {name: value for name, value in keywords.items() if value is not None}


def _as_action(thing: Any) -> BaseAction:
    if (found := as_action(thing)) is not None:
        return found
    if isinstance(thing, MethodAction):
        raise DefinitionError(needs_instance(thing))
    if isinstance(thing, Toolkit | list | tuple):
        raise DefinitionError(
            f"One item is a whole {type(thing).__name__}. Unpack it, as in [*tools, other]."
        )
    if not callable(thing) or isinstance(thing, type):
        raise DefinitionError(
            f"{thing!r} is not an action, a tool or a function. If a class, instantiate it. "
            "For an object's methods, use Toolkit.from_object."
        )
    return FunctionAction(thing, None, None, {})


def _origin(action: BaseAction) -> str:
    if source := vars(action).get("_source"):
        return f"{action.name!r} ({source})"
    source = action.execute if "execute" in vars(action) else type(action)
    return f"{action.name!r} ({getattr(source, '__qualname__', type(source).__name__)})"
