"""Pydantic validators whose patterns cannot outlast a deadline.

Pydantic's own engine runs in linear time. But it hands a compiled pattern to Python's `re`, and so it does
every pattern of a model with `regex_engine="python-re"`. Those are replaced here, in a copy of the schema.
"""

from __future__ import annotations

import re
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import PydanticKnownError, SchemaValidator, core_schema

from portact.concurrency.patterns import BoundedPattern

# The keys of a core schema that hold the author's data, or schemas that validation does not use.
_NOT_VALIDATED = frozenset({"default", "expected", "members", "metadata", "serialization", "config"})


def bounded_validator(adapter: TypeAdapter[Any]) -> SchemaValidator | None:
    """A validator like `adapter`'s, with bounded patterns. `None` if no pattern of it would go to `re`."""
    rewriter = _Rewriter()
    schema = rewriter.rewrite(adapter.core_schema, uses_re=False)
    if not rewriter.has_replaced:
        return None
    try:
        return SchemaValidator(schema, None, False)  # Do not reuse the validators that models already have.
    except TypeError:
        return _without_reuse(schema, rewriter.classes)


def _without_reuse(schema: Any, classes: list[Any]) -> SchemaValidator:
    """Pydantic 2.12 has no such switch, but reuses only the validator of a class that is marked complete."""
    complete = [cls for cls in classes if vars(cls).get("__pydantic_complete__")]
    try:
        for cls in complete:
            cls.__pydantic_complete__ = False
        return SchemaValidator(schema)
    finally:
        for cls in complete:
            cls.__pydantic_complete__ = True


class _Rewriter:
    """Copies a core schema, and replaces each pattern that would go to `re`."""

    def __init__(self) -> None:
        self.has_replaced = False
        self.classes: list[type] = []

    def rewrite(self, node: Any, *, uses_re: bool) -> Any:
        """A copy of `node` with bounded patterns.

        `uses_re` says whether the enclosing model has chosen `re` for all its patterns.
        """
        if type(node) in (list, tuple):
            return type(node)(self.rewrite(item, uses_re=uses_re) for item in node)
        if type(node) is not dict:
            return node
        if not isinstance(node.get("type"), str):  # A model's fields or a union's choices, by name.
            return {name: self.rewrite(child, uses_re=uses_re) for name, child in node.items()}
        if "config" in node:
            uses_re = node["config"].get("regex_engine") == "python-re"
        if "cls" in node:
            self.classes.append(node["cls"])
        pattern = node.get("pattern") if node["type"] == "str" else None
        goes_to_re = isinstance(pattern, re.Pattern) or uses_re or node.get("regex_engine") == "python-re"
        if pattern is not None and goes_to_re:
            self.has_replaced = True
            return _bounded_text(node)
        return {
            key: value if key in _NOT_VALIDATED else self.rewrite(value, uses_re=uses_re)
            for key, value in node.items()
        }


def _bounded_text(node: dict[str, Any]) -> core_schema.CoreSchema:
    """The steps of Pydantic's own check of text, in its order: the pattern comes before a change of case."""
    pattern = BoundedPattern(node["pattern"])

    def check(text: str) -> str:
        if pattern.search(text) is None:
            raise PydanticKnownError("string_pattern_mismatch", {"pattern": pattern.text})
        return text

    common = {key: value for key, value in node.items() if key not in ("pattern", "ref")}
    steps: list[Any] = [
        {**common, "to_lower": False, "to_upper": False},
        core_schema.no_info_plain_validator_function(check),
        common,
    ]
    return core_schema.chain_schema(steps, ref=node.get("ref"))
