"""`BaseAction`: the base class of a tool that is written once and exported to any framework."""

from __future__ import annotations

import copy
import inspect
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, Unpack

from portact.calls.arguments.docstring import read_docstring, read_docstrings
from portact.calls.arguments.parameters import Parameters
from portact.calls.arguments.typed import TypedParameters
from portact.calls.call import Policy
from portact.calls.origin import DIRECT, Origin
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke, invoke
from portact.calls.spec import ActionSpec, Definition, parameters_of
from portact.errors import DefinitionError, naming_action
from portact.frameworks import adapters_for
from portact.schema import names
from portact.tools.copying import deep_copy, resolve_annotations
from portact.tools.formats import exporter_for
from portact.tools.options import KEPT_AS, NAMES, Options, check_options, deps_function, refuse_unknown

if TYPE_CHECKING:
    from portact.tools.framework_types import LangChainTool, PydanticAITool, SmolagentsTool

Arguments = Mapping[str, Any] | str | None
T = TypeVar("T")

_POLICY_OPTIONS = (
    *("cache_ttl", "grounded", "idempotency_key", "max_concurrency", "policies"),
    *("rate_limit", "requires_approval", "retries", "timeout"),
)


class _DefinedAfterInit(ABCMeta):
    """The metaclass that checks each new action after its `__init__`, which need not call ours."""

    def __call__(cls: type[T], *args: Any, **kwargs: Any) -> T:
        action: Any = type.__call__(cls, *args, **kwargs)
        action._define()
        return action  # type: ignore[no-any-return]


class BaseAction(ActionSpec, metaclass=_DefinedAfterInit):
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
        scope: A function of `deps` that gives text or a number, such as a tenant's id. Callers of different
            scopes share no cached result, idempotency key, handle, rate limit or concurrency limit.
        available: A function of `deps` that says whether a caller may use the action. Any other's call is
            refused, and search hides the action from them. As a method, its parameter is named `deps`.
        grounded: Parameters, such as ids, that a model must not make up. Inside a run, a call is sent back
            if such a value is nowhere in the conversation or in an earlier result.
        by_reference: Give the model a handle for every result, or for each that is longer than this
            many characters, and not only for those that are cut or binary.
        max_output_chars: The most text that the model reads of one result. `None` for no limit.
        mask_errors: Hide the text of unexpected exceptions from the model. They are still logged.
    """

    if TYPE_CHECKING:
        # They have no default at run time, which a dataclass with a field of such a name would inherit.
        scope: Any
        available: Any
        grounded: Any

    else:

        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name in NAMES and (name != "available" or callable(value)):  # It may count stock.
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
        from portact.tools.function import SchemaAction  # It extends this class.

        return SchemaAction(name, description, parameters, func, options)

    @staticmethod
    def from_tool(
        tool: Any, *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
    ) -> BaseAction:
        """An action from any supported framework's tool. One of our own exports gives back its action."""
        if (action := as_action(tool)) is None:
            raise DefinitionError(
                f"This {type(tool).__name__} is no tool that portact knows. Use action() or from_schema()."
            )
        changed = options or name is not None or description is not None
        return action.with_options(name=name, description=description, **options) if changed else action

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        return copy.deepcopy(parameters_of(self).schema)

    def invoke(
        self, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """Call the action as a model would. Bad arguments and failures give grade 0, and never raise.

        Args:
            deps: The caller's own object, for the `ActionContext` and for `scope`. In a run, by default
                that of the run.
            call_id: The model's id for the call.
        """
        return invoke(self, arguments, DIRECT if deps is None and call_id is None else Origin(deps, call_id))

    async def ainvoke(
        self, arguments: Arguments = None, *, deps: Any = None, call_id: str | None = None
    ) -> ActionOutput:
        """`invoke`, for async callers. A sync `execute` runs in a thread."""
        return await ainvoke(self, arguments, Origin(deps, call_id))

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
        if framework in _OVERRIDABLE:
            return getattr(self, _OVERRIDABLE[framework])(**kwargs)
        return exporter_for(framework).tool(self, **kwargs)

    def as_smolagent_tool(self, **kwargs: Any) -> SmolagentsTool:
        """A `smolagents.Tool`, for `ToolCallingAgent` and `CodeAgent`."""
        tool: SmolagentsTool = self._create_smolagent_tool(**kwargs)
        return tool

    def as_langchain_tool(self, **kwargs: Any) -> LangChainTool:
        """A `BaseTool`, for LangChain and LangGraph. `kwargs` are its fields, such as `return_direct`."""
        tool: LangChainTool = self._create_langchain_tool(**kwargs)
        return tool

    def as_pydantic_ai_tool(self, **kwargs: Any) -> PydanticAITool:
        """A `pydantic_ai.Tool`. `kwargs` go to its constructor, such as `sequential`."""
        tool: PydanticAITool = self._create_pydantic_ai_tool(**kwargs)
        return tool

    def as_openai_tool(self, *, strict: bool = False, provider: str | None = None) -> dict[str, Any]:
        """The `{"type": "function", ...}` dict that LiteLLM and OpenAI-compatible clients take."""
        tool: dict[str, Any] = self.as_tool("openai", strict=strict, provider=provider)
        return tool

    # Subclasses may override these three to change what is exported.

    def _create_smolagent_tool(self, **kwargs: Any) -> Any:
        return exporter_for("smolagents").tool(self, **kwargs)

    def _create_langchain_tool(self, **kwargs: Any) -> Any:
        # The tool is built by `export` in `portact_adapters.langchain.tool`.
        return exporter_for("langchain").tool(self, **kwargs)

    def _create_pydantic_ai_tool(self, **kwargs: Any) -> Any:
        return exporter_for("pydantic_ai").tool(self, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return deep_copy(self, memo)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        resolve_annotations(self.execute)
        return super().__reduce_ex__(protocol)

    def _set_options(self, name: str | None, description: str | None, options: Mapping[str, Any]) -> None:
        attributes = vars(self)  # Not setattr: the subclass may be a frozen dataclass.
        if name is not None:
            attributes["name"] = name
        if description is not None:
            attributes.update(description=description, _docstring=None)
        with naming_action(self.name):
            refuse_unknown(options)
        attributes.update({KEPT_AS.get(option, option): value for option, value in options.items()})

    def _availability(self) -> Callable[[Any], Any] | None:
        return deps_function(self, "available")

    def _schema_for_search(self) -> Mapping[str, Any]:
        """The schema whose words search reads. An action that builds its schema late gives a cheaper one."""
        return parameters_of(self).schema

    def _define(self) -> Definition:
        """Check the action, and work out its parameters and its policies."""
        attributes = vars(self)
        if self.name == "" and "name" not in attributes:
            attributes["name"] = names.snake_case(type(self).__name__)
        with naming_action(self.name):
            if not callable(getattr(self, "execute", None)):
                raise DefinitionError(
                    "it has no execute method. Write one, e.g. def execute(self, query: str)."
                )
            if self.description == "" and "description" not in attributes:
                docstring = read_docstrings(self._docstrings())
                attributes.update(description=docstring.description, _docstring=docstring)
            check_options(self)
            if inspect.isgeneratorfunction(self.execute) or inspect.isasyncgenfunction(self.execute):
                raise DefinitionError("it is a generator, but a call has one result. Return a list.")
            parameters = self._read_parameters()
            policies = self._build_policies(parameters)
            definition = Definition(self, parameters, policies, deps_function(self, "scope"))
        attributes["_definition"] = definition
        return definition

    def _build_policies(self, parameters: Parameters) -> Sequence[Policy]:
        if self.rate_limit is None and not any(getattr(self, option, None) for option in _POLICY_OPTIONS):
            return ()
        # Imported here, so that an action with no policies does not pay for it.
        from portact.policies.build import build_policies

        return list(build_policies(self, parameters))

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


def as_action(tool: Any) -> BaseAction | None:
    """The action for an action or a framework's tool. `None` for anything else."""
    if isinstance(tool, BaseAction):
        return tool
    return next(filter(None, (adapter.action(tool) for adapter in adapters_for(tool))), None)


_OVERRIDABLE = {
    "smolagents": "as_smolagent_tool",
    "langchain": "as_langchain_tool",
    "pydantic_ai": "as_pydantic_ai_tool",
}
