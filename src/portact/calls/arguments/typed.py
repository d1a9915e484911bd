"""Parameters given by a signature, and checked by Pydantic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter
from types import NoneType
from typing import Any

from pydantic_core import ValidationError

from portact.calls.arguments.decimals import has_decimals, validates_decimal
from portact.calls.arguments.faults import MISSING, MISTYPED, UNKNOWN, Fault, Path, invalid_value_faults
from portact.calls.arguments.identity import default_factories, without_generated
from portact.calls.arguments.injected import refuse_injected
from portact.calls.arguments.parameters import Parameters
from portact.calls.arguments.repair import InvalidValue
from portact.calls.context import is_context
from portact.concurrency.patterns import shared_time_limit
from portact.errors import DefinitionError
from portact.schema.size_limits import MAX_SCHEMA_SIZE, size_violation
from portact.stores.keys import Scope
from portact.stores.references import PREFIX

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_SHORT_TEXT = 10_000
_PARSING_ERRORS = ("int_parsing", "float_parsing", "bool_parsing", "int_from_float")


class TypedParameters(Parameters):
    """The parameters of an action, read from its function's type annotations.

    Args:
        descriptions: What the docstring says of each parameter.
        namespace: Further names that the annotations may use.
    """

    def __init__(
        self, function: Callable[..., Any], descriptions: Mapping[str, str], namespace: Mapping[str, Any]
    ) -> None:
        from portact.calls.arguments.bounded import bounded_validator
        from portact.calls.arguments.signature import compile_signature

        refuse_injected(function)
        adapter, schema, parameters = compile_signature(function, descriptions, namespace)
        if fault := size_violation(schema, MAX_SCHEMA_SIZE):
            raise DefinitionError(f"the schema is {fault}. Split the tool, or simplify its parameters.")
        super().__init__(schema)
        self.takes_decimals = has_decimals(schema) and validates_decimal(adapter.core_schema)
        self.positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        self.contexts = [p.name for p in parameters if is_context(p.annotation)]
        parameters = [p for p in parameters if p.name not in self.contexts]
        self._keywords = [p.name for p in parameters]
        self._check: Callable[..., Any] = adapter.validator.validate_python
        if (bounded := bounded_validator(adapter)) is not None:
            self._check = shared_time_limit()(bounded.validate_python)
            self.may_be_slow = True
        self._scalars = {
            name: _SCALARS.get(str(node.get("type"))) for name, node in schema["properties"].items()
        }
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._factories = default_factories(parameters)
        self._unconstrained = all(map(_is_bare_scalar, parameters))

    @property
    def keywords(self) -> list[str]:
        """The function's own parameter names, which differ from `names` where a field has an alias."""
        return self._keywords

    def bind(self, payload: Any, scope: Scope | None = None) -> dict[str, Any]:
        """`Parameters.bind`, with a fast path for a dict of scalars."""
        # Most calls are a few scalars of the right types, with nothing to parse, measure or repair.
        if type(payload) is not dict:
            return super().bind(payload, scope)
        scalars = self._scalars
        for key in payload:  # Cheaper than `items()` for so few.
            kind = type(value := payload[key])
            if (
                kind is not scalars.get(key)
                or (kind is str and (len(value) > _SHORT_TEXT or value.startswith(PREFIX)))
                or (kind is float and value - value != 0)  # NaN or infinite
            ):
                return super().bind(payload, scope)
        if self._unconstrained:  # Each value has its exact type, so all that can be wrong is a missing one.
            if len(payload) == len(scalars):
                return payload.copy()
            filled: dict[str, Any] = self._defaults | payload
            if len(filled) == len(scalars):
                return filled
        try:
            arguments: dict[str, Any] = self._check(payload, strict=False)
        except ValidationError as error:
            raise self.invalid(faults_in(error, payload)) from None
        return arguments

    def comparable(self, arguments: dict[str, Any], sent: Mapping[str, Any], *, read_only: bool) -> Any:
        """The arguments without the values that a default factory generated."""
        sent_by_keyword = {
            keyword: sent[name] for keyword, name in self.name_by_keyword.items() if name in sent
        }
        return without_generated(arguments, sent_by_keyword, self._factories, read_only=read_only)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as `None`. The validator cannot be pickled, so the action compiles it again."""
        return type(None), ()

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        marked: list[InvalidValue] = []

        def mark(value: Any) -> InvalidValue:
            marked.append(InvalidValue(value))
            return marked[-1]

        arguments = self._shape.repair(arguments, mark)
        try:
            # Never strict: a strict model wants a `date` object, which no model can send.
            validated: dict[str, Any] = self._check(arguments, strict=False)
        except ValidationError as error:
            raise self.invalid(faults_in(error, arguments)) from None
        except Exception:
            if not marked:
                raise
        if marked:  # The author's own validator accepted a mistyped value, or raised on it.
            raise self.invalid(invalid_value_faults(arguments))
        return validated


def _is_bare_scalar(parameter: Parameter) -> bool:
    """Whether the parameter is a scalar with no constraint, whose default, if any, is a constant."""
    fixed = parameter.default is parameter.empty or type(parameter.default) in (*_SCALARS.values(), NoneType)
    return fixed and parameter.annotation in _SCALARS.values()


def faults_in(error: ValidationError, arguments: dict[str, Any]) -> Iterator[Fault]:
    """Pydantic's errors for `arguments`, as faults."""
    for detail in error.errors(include_url=False, include_context=False):
        kind, path = detail["type"], _path(detail["loc"], arguments)
        if kind == "missing":
            yield Fault((*_path(detail["loc"][:-1], arguments), detail["loc"][-1]), MISSING)
        elif kind in ("extra_forbidden", "unexpected_keyword_argument"):
            yield Fault(path, UNKNOWN)
        elif detail["loc"][-1:] == ("[key]",):
            yield Fault(path, detail["msg"].replace("Input", "the key", 1)[:500], detail["input"])
        elif kind.endswith("_type") or kind in _PARSING_ERRORS:
            yield Fault(path, MISTYPED, detail["input"])
        else:
            message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
            yield Fault(path, message[:500], detail["input"])


def _path(location: Path, value: Any) -> Path:
    """Pydantic's location without the names of union branches, which are no part of what the model sent."""
    path = []
    for key in location:
        if (isinstance(value, dict) and key in value) or (
            isinstance(value, list) and isinstance(key, int) and key < len(value)
        ):
            path.append(key)
            value = value[key]  # type: ignore[index]
    return tuple(path)
