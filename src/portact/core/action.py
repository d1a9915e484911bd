"""`BaseAction`: a tool that is written once."""

from __future__ import annotations

import copy
import inspect
from abc import ABCMeta
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from portact.adapter import adapters_for, find_adapter
from portact.core import call, names
from portact.core.arguments.docstring import read_docstring
from portact.core.arguments.parameters import Parameters
from portact.core.arguments.typed import TypedParameters
from portact.core.definition import Definition, naming_action
from portact.core.options import NAMES, Options, RetryOn, refuse_unknown
from portact.core.output import ActionOutput
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact.policies.approval import ApprovalRequest
    from portact.stores import Store

Arguments = Mapping[str, Any] | str | None
T = TypeVar("T")


class _DefinedAfterInit(ABCMeta):
    """Checks each new action, whether or not its `__init__` calls ours, and whatever that sets."""

    def __call__(cls: type[T], *args: Any, **kwargs: Any) -> T:
        action: Any = type.__call__(cls, *args, **kwargs)
        action._define()
        return action  # type: ignore[no-any-return]


class BaseAction(metaclass=_DefinedAfterInit):
    """A tool for any framework. Subclass it, and write `execute` with annotated parameters.

    Attributes:
        name: By default the class name in snake case, less a trailing "Action".
        description: By default the docstring of the class, or else of `execute`.
        read_only: The action has no side effect, so it may be cached, retried or run again by a fallback.
        idempotent: Running it twice has the effect of running it once, so it may be retried.
        idempotency_key: What makes two calls the same effect: a parameter's name, or a function of some
            of the parameters. The second call gets the result of the first.
        timeout: Seconds for each try. A side effect that takes longer is reported as unknown.
        retries: How many more tries follow an unexpected exception or a time-out.
        retry_on: Narrows that to an exception class, a tuple of them, or a predicate on the exception.
        cache_ttl: Seconds for which equal calls share one result.
        cache_scope: Who shares the cache. By default, callers of this object with equal `deps`. With a
            label, also other objects of the same name, label and store. A function of `deps` gives
            such a label, and replaces the comparison of `deps`.
        rate_limit: Such as `"10/second"` or `"100/5 minutes"`.
        max_concurrency: How many calls run at once.
        requires_approval: `True`, or a predicate on some of the parameters.
        approver: A function of an `ApprovalRequest`, sync or async, that gives a bool or a `Decision`.
            Without one, the framework's own pause asks.
        policies: Your own, outermost first. Each is `async def policy(call, proceed)`.
        store: Where caches, limits, keys and references are kept. By default, this process's memory.
        by_reference: Give the model a handle for every result, or for each that is longer than this
            many characters, and not only for those that are cut or binary.
        max_output_chars: The most text that the model reads of one result. `None` for no limit.
        mask_errors: Hide the text of unexpected exceptions from the model. They are still logged.
    """

    name: str = ""
    description: str = ""
    read_only: bool = False
    idempotent: bool = False
    idempotency_key: str | Callable[..., Any] | None = None
    timeout: float | None = None
    retries: int = 0
    retry_on: RetryOn | None = None
    cache_ttl: float | None = None
    cache_scope: str | Callable[[Any], Any] | None = None
    rate_limit: str | None = None
    max_concurrency: int | None = None
    requires_approval: bool | Callable[..., Any] = False
    approver: Callable[[ApprovalRequest], Any] | None = None
    policies: Sequence[call.Policy] = ()
    store: Store | None = None
    by_reference: bool | int = False
    max_output_chars: int | None = 50_000
    mask_errors: bool = False

    _definition: Definition | None = None
    _aexecute: Callable[..., Awaitable[Any]] | None = None
    """An async twin of a sync `execute`, for async callers."""

    if TYPE_CHECKING:

        def execute(self, *args: Any, **kwargs: Any) -> Any:
            """Do the work, sync or async. Return a value or an `ActionOutput`, or raise `ActionError`."""

    else:

        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name in NAMES:
                vars(self)["_definition"] = None

    def __init__(self, name: str | None = None, description: str | None = None) -> None:
        if name is not None:
            self.name = name
        if description is not None:
            self.description = description

    @staticmethod
    def from_schema(
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        func: Callable[..., Any],
        **options: Unpack[Options],
    ) -> BaseAction:
        """An action from a JSON Schema. `func` gets what the model sent, with no defaults filled in."""
        from portact.core.function import SchemaAction

        return SchemaAction(name, description, parameters, func, options)

    @staticmethod
    def from_tool(
        tool: Any, *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
    ) -> BaseAction:
        """An action from any supported framework's tool. One of our own exports gives back its action."""
        if (action := imported(tool)) is None:
            raise DefinitionError(
                f"This {type(tool).__name__} is no tool that portact knows. Use action() or from_schema()."
            )
        changed = options or name is not None or description is not None
        return action.with_options(name=name, description=description, **options) if changed else action

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return copy.deepcopy(self._parameters.schema)

    @property
    def tool_name(self) -> str:
        """The name that models see. It is `name`, unless some framework or provider would refuse that."""
        return names.tool_name(self.name)

    def invoke(self, arguments: Arguments = None) -> ActionOutput:
        """Call the action as a model would. Bad arguments and failures give grade 0, and never raise."""
        return call.invoke(self, arguments)

    async def ainvoke(self, arguments: Arguments = None) -> ActionOutput:
        """`invoke`, for async callers. A sync `execute` runs in a thread."""
        return await call.ainvoke(self, arguments)

    def with_options(
        self, *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
    ) -> Self:
        """A shallow copy with other options."""
        other = copy.copy(self)
        other._set_options(name, description, options)
        other._define()
        return other

    def as_tool(self, framework: str, **kwargs: Any) -> Any:
        """A native tool, from the adapter of that name. `kwargs` go to the adapter."""
        if create := getattr(self, _OVERRIDABLE.get(framework, ""), None):
            return create(**kwargs)
        return find_adapter(framework).tool(self, **kwargs)

    def as_smolagent_tool(self, **kwargs: Any) -> Any:
        """A `smolagents.Tool`, for `ToolCallingAgent` and `CodeAgent`."""
        return self._create_smolagent_tool(**kwargs)

    def as_langchain_tool(self, **kwargs: Any) -> Any:
        """A `BaseTool`, for LangChain and LangGraph. `kwargs` are its fields, such as `return_direct`."""
        return self._create_langchain_tool(**kwargs)

    def as_pydantic_ai_tool(self, **kwargs: Any) -> Any:
        """A `pydantic_ai.Tool`. `kwargs` go to its constructor, such as `sequential`."""
        return self._create_pydantic_ai_tool(**kwargs)

    def as_openai_tool(self, *, strict: bool = False, provider: str | None = None) -> dict[str, Any]:
        """The `{"type": "function", ...}` dict that LiteLLM and OpenAI-compatible clients take."""
        tool: dict[str, Any] = self.as_tool("openai", strict=strict, provider=provider)
        return tool

    def _create_smolagent_tool(self, **kwargs: Any) -> Any:
        return find_adapter("smolagents").tool(self, **kwargs)

    def _create_langchain_tool(self, **kwargs: Any) -> Any:
        return find_adapter("langchain").tool(self, **kwargs)

    def _create_pydantic_ai_tool(self, **kwargs: Any) -> Any:
        return find_adapter("pydantic_ai").tool(self, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @property
    def _parameters(self) -> Parameters:
        return (self._definition or self._define()).parameters

    def _set_options(self, name: str | None, description: str | None, options: Mapping[str, Any]) -> None:
        labels = {
            key: text for key, text in (("name", name), ("description", description)) if text is not None
        }
        vars(self).update(labels)  # Not setattr: the subclass may be a frozen dataclass.
        with naming_action(self.name):
            refuse_unknown(options)
        vars(self).update(options)

    def _define(self) -> Definition:
        attributes = vars(self)
        if self.name == "" and "name" not in attributes:
            attributes["name"] = names.snake_case(type(self).__name__)
        with naming_action(self.name):
            if not callable(getattr(self, "execute", None)):
                raise DefinitionError(
                    "it has no execute method. Write one, e.g. def execute(self, query: str)."
                )
            if self.description == "" and "description" not in attributes:
                texts = (read_docstring(text).description for text in self._docstrings())
                attributes["description"] = next(filter(None, texts), "")
            definition = attributes["_definition"] = Definition(self)
        return definition

    def _docstrings(self) -> list[str | None]:
        own = [cls for cls in type(self).__mro__ if issubclass(cls, BaseAction) and cls is not BaseAction]
        # A dataclass with no docstring is given its signature for one.
        texts = [c.__doc__ for c in own if not (c.__doc__ or "").startswith(f"{c.__name__}(")]
        return [*texts[:1], inspect.getdoc(self.execute), *texts[1:]]

    def _read_parameters(self) -> Parameters:
        cls = type(self)
        shared = "execute" not in vars(self)
        if shared and (known := vars(cls).get("_class_parameters")):
            return known  # type: ignore[no-any-return]
        descriptions: dict[str, str] = {}
        for text in [*reversed(self._docstrings()), inspect.getdoc(self.execute)]:
            descriptions |= read_docstring(text).parameters
        nested = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items() if inspect.isclass(v)}
        parameters = TypedParameters(self.execute, descriptions, nested)
        if shared:
            cls._class_parameters = parameters  # type: ignore[attr-defined]
        return parameters


def imported(tool: Any) -> BaseAction | None:
    if isinstance(tool, BaseAction):
        return tool
    return next(filter(None, (adapter.action(tool) for adapter in adapters_for(tool))), None)


_OVERRIDABLE = {
    "smolagents": "as_smolagent_tool",
    "langchain": "as_langchain_tool",
    "pydantic_ai": "as_pydantic_ai_tool",
}
