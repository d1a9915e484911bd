"""What the call path needs to know of an action: its options, and what is worked out once from them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from portact.calls.arguments.docstring import Docstring
from portact.calls.arguments.parameters import Parameters
from portact.calls.exceptions import note_missing_deps
from portact.calls.origin import ApprovalRequest
from portact.calls.truncation import Presenter
from portact.concurrency.job import is_async
from portact.errors import ActionError
from portact.schema import names
from portact.stores.base import Store
from portact.stores.keys import Scope, is_scope
from portact.stores.memory import store_of

RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[BaseException], bool]


class ActionSpec:
    """The name, the function and the options of an action. `BaseAction` extends it, and explains each."""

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
    policies: Sequence[Callable[..., Awaitable[Any]]] = ()
    store: Store | None = None
    by_reference: bool | int = False
    max_output_chars: int | None = 50_000
    mask_errors: bool = False

    _definition: Definition | None = None
    _docstring: Docstring | None = None
    """The docstring that `description` was taken from, if it was."""
    _aexecute: Callable[..., Awaitable[Any]] | None = None
    """An async version of a sync `execute`, for async callers."""
    _is_agent = False
    """`execute` only runs an agent, whose own calls are in the ledger. So it is safe to start again."""

    if TYPE_CHECKING:

        def execute(self, *args: Any, **kwargs: Any) -> Any:
            """Do the work, sync or async. Return a value or an `ActionOutput`, or raise `ActionError`."""

    @property
    def tool_name(self) -> str:
        """The name that models see. It is `name`, unless some framework or provider would refuse that."""
        return names.tool_name(self.name)

    def _availability(self) -> Callable[[Any], Any] | None:
        """The option `available`. Reading it does not work out the action's definition."""
        return None

    @property
    def tool_description(self) -> str:
        """The description that models see. It is `description`, with the rest of its docstring, if any."""
        docstring = self._docstring
        if docstring is not None and docstring.description == self.description:
            return docstring.whole
        return self.description

    def _define(self) -> Definition:
        raise NotImplementedError


class Definition:
    """What is worked out once about an action, so that no call has to.

    Attributes:
        policies: Those that the action's options ask for, outermost first.
        needs_loop: A policy of the user's may await anything, so even a sync call needs an event loop.
        depends_on_caller: The action has the option `available`.
        needs_origin: The call depends on who makes it.
        is_plain: Outside a run, a call is no more than validating the arguments and calling `execute`.
    """

    def __init__(
        self,
        action: ActionSpec,
        parameters: Parameters,
        policies: Sequence[Callable[..., Awaitable[Any]]],
        scope: Callable[[Any], Any] | None,
    ) -> None:
        self.parameters = parameters
        self.bind = parameters.bind
        self.policies = tuple(policies)
        self.presenter = Presenter(action.max_output_chars, action.by_reference, store_of(action))
        self.is_async = is_async(action.execute)
        self.needs_loop = bool(action.policies)
        self.depends_on_caller = action._availability() is not None
        self.needs_origin = any(
            (policies, parameters.contexts, parameters.takes_decimals, scope, self.depends_on_caller)
        )
        self.is_plain = not (self.is_async or parameters.positional or self.needs_origin)
        self._scope = scope

    def scope_of(self, deps: Any) -> Scope | None:
        """The scope of the caller with these `deps`, or `None` if the action has no `scope`."""
        if self._scope is None:
            return None
        try:
            scope = self._scope(deps)
        except Exception as error:
            if deps is None:
                note_missing_deps(error)
            raise
        if not is_scope(scope):
            raise ActionError(
                f"It did not run, as its scope gave a {type(scope).__name__} for this caller. "
                "The application must make scope give text or a number."
            )
        return scope

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or unpickled action works its definition out again."""
        return type(None), ()


def definition_of(action: ActionSpec) -> Definition:
    """The action's definition. It is worked out again after an option has changed."""
    return action._definition or action._define()


def parameters_of(action: ActionSpec) -> Parameters:
    """The action's parameters."""
    return definition_of(action).parameters
