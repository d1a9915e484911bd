"""`Parameters`: the parameters of an action, whether they come from a signature or from a JSON Schema."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from portact.calls.arguments.decimals import restored, rounded_decimals, written_in
from portact.calls.arguments.faults import Fault, invalid_arguments
from portact.calls.arguments.handles import HandleExpander
from portact.calls.arguments.repair import Shape
from portact.errors import ActionError
from portact.schema.names import parameter_aliases
from portact.schema.payload import parse_arguments
from portact.schema.portable import portable, property_names
from portact.schema.walk import Document, Schema
from portact.stores.keys import Scope

# Anthropic's rule. Every target follows it, since a framework's tool does not know its provider.
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# smolagents passes this keyword to every tool.
_RESERVED = ("sanitize_inputs_outputs",)


class Parameters(ABC):
    """The parameters of one action. Immutable, so actions and threads share it."""

    may_be_slow = False
    """Whether validation searches for a pattern that may backtrack, and so must stay off an event loop."""
    takes_decimals = False
    """Whether some parameter is a `Decimal`, or holds one. See `with_exact_decimals`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.names = property_names(schema)
        self.positional: list[str] = []
        self.contexts: list[str] = []
        self.aliases = parameter_aliases(self.names, _RESERVED)
        self._originals = {alias: name for name, alias in self.aliases.items()}

    def bind(self, payload: Any, scope: Scope | None = None) -> dict[str, Any]:
        """The function's keyword arguments. Raises `InvalidArguments`, naming every fault.

        Args:
            scope: That of the caller, which decides whose handles may be used.
        """
        arguments = parse_arguments(payload)
        if self._originals:
            arguments = self._under_original_names(arguments)
        expansion = HandleExpander(arguments, scope)
        if (whole := expansion.with_values()) is arguments:
            return self._validate(arguments)
        try:
            return self._validate(whole)
        except ActionError:  # A frame is no list of dicts, but the JSON that the model saw of it is.
            return self._validate(expansion.with_data())

    def with_exact_decimals(self, payload: Any, text: str | None, *, is_rounded: bool) -> Any:
        """`payload`, with every digit that the model wrote for a decimal. If none was lost, the same object.

        Args:
            text: What the model wrote, if `payload` is what a framework parsed of it.
            is_rounded: A framework has parsed numbers as floats. With no `text`, a long one is refused.
        """
        text = payload if isinstance(payload, str) else text
        arguments = self.as_sent(payload)
        written = None if text is None else self._written_in(text, arguments)
        if written is None and is_rounded and (faults := rounded_decimals(arguments, self._shape)):
            raise self.invalid(faults)
        exact = restored(arguments, written, self._shape)
        return payload if exact == arguments else exact

    def by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Mapping[str, Any]:
        """The arguments of a call that a model wrote as code, in the order of the exported schema."""
        if len(args) == 1 and not kwargs and isinstance(args[0], dict) and self._holds_arguments(args[0]):
            return args[0]
        if len(args) > len(self.names):
            raise ActionError(f"Too many arguments. The parameters are: {', '.join(self.names) or 'none'}.")
        named = dict(zip(self.names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise ActionError(f"{', '.join(twice)}: given both by position and by name. Give it once.")
        return {**named, **kwargs}

    def renames(self, accepts_name: Callable[[str], object] = _PORTABLE_NAME.fullmatch) -> dict[str, str]:
        """The alias of each name that `accepts_name` rejects. `bind` accepts a name and its alias alike."""
        return {
            name: alias for name, alias in self.aliases.items() if name in _RESERVED or not accepts_name(name)
        }

    def exported(self, accepts_name: Callable[[str], object] = _PORTABLE_NAME.fullmatch) -> Schema:
        """A fresh copy of the schema, as a model is shown it."""
        return portable(self.schema, self.renames(accepts_name))

    @property
    def keywords(self) -> list[str]:
        """The keys of what `bind` returns."""
        return self.names

    @property
    def name_by_keyword(self) -> dict[str, str]:
        """For each of `keywords`, the parameter's name in the schema."""
        return dict(zip(self.keywords, self.names, strict=True))

    def comparable(self, arguments: dict[str, Any], sent: Mapping[str, Any], *, read_only: bool) -> Any:
        """Validated arguments as they count for "the same call". See `portact.calls.arguments.identity`."""
        return arguments

    def as_sent(self, payload: Any) -> dict[str, Any]:
        """What the model sent, parsed and under the parameters' own names, but not validated."""
        return self._under_original_names(parse_arguments(payload))

    @abstractmethod
    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]: ...

    @cached_property
    def _shape(self) -> Shape:
        return Shape([self.schema], Document(self.schema))

    def invalid(self, faults: Iterable[Fault]) -> ActionError:
        """The error that tells a model of these faults."""
        return invalid_arguments(faults, self._shape, self.renames())

    def types_of(self, name: str) -> frozenset[str]:
        """The JSON types that the parameter of that name accepts."""
        return self._shape.child(name).types

    def _written_in(self, text: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """`arguments` as `text` has them, by themselves or inside a call of `call_tool`."""
        whole = written_in(text)
        for written in (whole, written_in(whole.get("arguments")) if isinstance(whole, dict) else None):
            if isinstance(written, dict) and self._under_original_names(written) == arguments:
                return self._under_original_names(written)
        return None

    def _holds_arguments(self, value: dict[Any, Any]) -> bool:
        """Whether a lone dict is all the arguments, and not the value of the first one."""
        if self.names and "object" in self.types_of(self.names[0]):
            return False
        return all(key in self.names or key in self._originals for key in value)

    def _under_original_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        restored = {}
        for key, value in arguments.items():
            name = self._originals.get(key, key)
            if name != key and name in arguments:
                raise ActionError(f"{key} and {name} are the same parameter. Give it once.")
            restored[name] = value
        return restored

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
