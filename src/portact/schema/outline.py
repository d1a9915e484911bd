"""A schema cut down to a number of characters, for a model that only needs to read it."""

from portact.schema.walk import Document, Node, Schema, map_children, with_note, without
from portact.text.rendering import render

# From least to most detail: how many levels of properties are kept, and how much of each description.
_DETAIL = ((1, 0), (1, 100), (2, 100), (3, 200), (4, 200))
_MOST_NODES = 20_000
_MOST_CHOICES = 30
_NESTED = ("properties", "patternProperties", "additionalProperties", "required")


def outline(schema: Schema, room: int) -> Schema:
    """`schema` itself if its JSON fits in `room` characters, or else as much of it as does.

    Deeper levels and long descriptions go first. The names and types of the top level always stay.
    """
    if len(render(schema)) <= room:
        return schema
    best = None
    for levels, text_length in _DETAIL:
        shorter = _Outliner(Document(schema), text_length).cut(without(schema, "$defs"), levels)
        if best is not None and len(render(shorter)) > room:
            break
        best = shorter
    assert isinstance(best, dict)
    return best


class _Outliner:
    def __init__(self, document: Document, text_length: int) -> None:
        self._document, self._text_length = document, text_length
        self._nodes = 0

    def cut(self, node: Node, levels: int, entered: tuple[str, ...] = ()) -> Node:
        """`node` with its references inlined, down to `levels` of properties."""
        self._nodes += 1
        if isinstance(node, bool):
            return node
        if "$ref" in node:
            reference, target = node["$ref"], self._document.target(node["$ref"])
            if reference in entered or self._nodes > _MOST_NODES or isinstance(target, bool):
                return {}
            return self.cut({**target, **without(node, "$ref")}, levels, (*entered, reference))
        node = self._with_less_text(node)
        if levels == 0:
            node = without(node, *_NESTED)
        properties = node.get("properties", {})
        node = map_children(without(node, "properties"), lambda child: self.cut(child, levels, entered))
        if properties:
            node["properties"] = {name: self.cut(child, levels - 1) for name, child in properties.items()}
        return node

    def _with_less_text(self, node: Schema) -> Schema:
        description = node.get("description", "")[: self._text_length]
        node = without(node, "description", "examples")
        if description:
            node["description"] = description
        if len(node.get("enum", ())) > _MOST_CHOICES:
            return with_note(without(node, "enum"), f"One of {len(node['enum'])} fixed values.")
        return node
