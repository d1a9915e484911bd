"""Inlining `$ref`s, for the frameworks and providers that cannot send `$defs`."""

from contextlib import suppress
from typing import Any

from portact.errors import DefinitionError
from portact.schema.size_limits import MAX_DEPTH
from portact.schema.walk import Document, Schema, map_children, with_note, without

MAX_INLINED_SCHEMAS = 20_000
# Showing more levels of a recursive type is worth some tokens, but not many.
_ATTEMPTS = ((3, 400), (2, 400), (1, MAX_INLINED_SCHEMAS))
_NOTES = frozenset({"description", "default", "examples", "deprecated"})


class _TooLarge(Exception):
    """The inlined schema has passed its limit of size or depth."""


def inline(schema: Schema, action_name: str) -> Schema:
    """Replace each reference by its target. A recursive type is unrolled, and then left open."""
    if "$defs" not in schema:
        return schema
    for levels, budget in _ATTEMPTS:
        with suppress(_TooLarge):
            inlined: Schema = _Inliner(schema, levels, budget).expand(without(schema, "$defs"), (), 0)
            return inlined
    raise DefinitionError(
        f"Action {action_name!r}: this target cannot send $defs, and with them inlined the schema is too "
        f"large (the limit is {MAX_INLINED_SCHEMAS:,} subschemas, {MAX_DEPTH} deep). Simplify the parameters."
    )


class _Inliner:
    """One attempt to inline a schema, with `levels` of recursion and at most `budget` subschemas."""

    def __init__(self, root: Schema, levels: int, budget: int) -> None:
        self._document = Document(root)
        self._levels = levels
        self._budget = budget

    def expand(self, node: Any, inside: tuple[str, ...], depth: int) -> Any:
        """`node` with its references inlined. `inside` lists the references that led to it."""
        if not isinstance(node, dict):
            return node
        self._budget -= 1
        if self._budget < 0 or max(depth, len(inside)) > MAX_DEPTH:
            raise _TooLarge
        own = map_children(without(node, "$ref"), lambda child: self.expand(child, inside, depth + 1))
        if (reference := node.get("$ref")) is None:
            return own
        if inside.count(reference) >= self._levels:
            types = self._document.type_names(node)
            return with_note({"type": types[0] if len(types) == 1 else types, **own}, "Nests as above.")
        target = self.expand(self._document.target(reference), (*inside, reference), depth)
        if isinstance(target, dict) and own.keys() <= _NOTES:
            return {**target, **own}
        return {**own, "allOf": [target, *own.get("allOf", ())]}
