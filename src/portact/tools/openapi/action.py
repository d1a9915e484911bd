"""`OperationAction`: one operation of an API as an action."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from portact.calls.arguments.declared import DeclaredParameters
from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call, Policy
from portact.calls.context import CONTEXT_KEYWORD, ActionContext
from portact.calls.output import ActionOutput
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.policies.cache import Cache
from portact.policies.namespace import KeyNamespace
from portact.schema.walk import Node, Schema
from portact.tools.action import BaseAction
from portact.tools.openapi.api import Api
from portact.tools.openapi.operation import Operation
from portact.tools.openapi.schemas import with_definitions


class OperationParameters(Parameters):
    """The parameters of an operation. The whole schema and its validator are built at first use."""

    __slots__ = ("_definitions", "operation")

    def __init__(self, operation: Operation, definitions: dict[str, Node]) -> None:
        super().__init__({"properties": dict.fromkeys(operation.schema["properties"], True)})
        del self.schema
        self.contexts = [CONTEXT_KEYWORD]
        self.operation, self._definitions = operation, definitions

    @cached_property
    def _declared(self) -> DeclaredParameters:
        return DeclaredParameters(with_definitions(self.operation.schema, self._definitions), is_checked=True)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        """The schema of the arguments, with its definitions."""
        return self._declared.schema

    @cached_property
    def may_be_slow(self) -> bool:  # type: ignore[override]
        """Whether validation searches for a pattern that may backtrack."""
        return self._declared.may_be_slow

    def comparable(self, arguments: dict[str, Any], sent: Mapping[str, Any], *, read_only: bool) -> Any:
        """The arguments as they count for "the same call"."""
        return self._declared.comparable(arguments, sent, read_only=read_only)

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # A file's schema says text, but a handle may stand for bytes.
        names = [
            each.argument for each in self.operation.inputs if each.is_file and each.argument in arguments
        ]
        stand_ins = {name: _with_text_for_bytes(arguments[name]) for name in names}
        files = {name: arguments[name] for name in names if stand_ins[name] != arguments[name]}
        # Repaired even if valid: JSON Schema takes 5.0 for an integer, and many servers do not.
        return self._declared._validate(self._shape.repair(arguments | stand_ins)) | files

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self.operation,
            with_definitions(self.operation.schema, self._definitions).get("$defs", {}),
        )


class OperationAction(BaseAction):
    """An operation of an API. `GET` is read-only, and `PUT` and `DELETE` are idempotent."""

    def __init__(self, name: str, parameters: OperationParameters, api: Api) -> None:
        operation = parameters.operation
        super().__init__(name, operation.description)
        self._parameters, self._api = parameters, api
        self._source = f"{operation.method} {operation.path}"
        if operation.is_read_only:
            self.read_only = True
        if operation.method in ("PUT", "DELETE"):
            self.idempotent = True

    @property
    def server(self) -> str:
        """The URL of the operation's server. It is empty if the document gives no full one."""
        return self._parameters.operation.server

    def execute(self, /, **arguments: Any) -> Any:
        """Send the request for validated arguments."""
        return complete(self._call(arguments, BLOCKING))

    async def _aexecute(self, /, **arguments: Any) -> Any:
        return await self._call(arguments, AWAITING)

    async def _call(self, arguments: dict[str, Any], wait: Waiter) -> ActionOutput:
        context = arguments.pop(CONTEXT_KEYWORD, None) or ActionContext()
        return await self._api.call(
            self.name, self._parameters.operation, arguments, context.deps, self.timeout, wait
        )

    def _read_parameters(self) -> Parameters:
        return self._parameters

    def _schema_for_search(self) -> Mapping[str, Any]:
        return self._parameters.operation.schema

    def _build_policies(self, parameters: Parameters) -> Sequence[Policy]:
        policies = list(super()._build_policies(parameters))
        for position, policy in enumerate(policies):
            if isinstance(policy, Cache) and self.cache_ttl:
                policies[position] = _CacheByCredentials(KeyNamespace(self), self, self.cache_ttl)
        return policies


class _CacheByCredentials(Cache):
    """A cache in which callers whose requests differ in any credential never share, whatever their scope."""

    def _audience(self, call: Call) -> list[Any]:
        action = call.action
        assert isinstance(action, OperationAction)
        return [
            *super()._audience(call),
            action._api.identity(action._parameters.operation, call.context.deps),
        ]


def _with_text_for_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return ["file" if isinstance(item, bytes) else item for item in value]
    return "file" if isinstance(value, bytes) else value
