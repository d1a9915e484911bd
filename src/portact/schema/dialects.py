"""Converting schemas for providers that do not support JSON Schema draft 2020-12.

Each function converts one node, whose children have been converted already.
"""

from __future__ import annotations

from collections.abc import Collection

from portact.schema.walk import Document, Node, Schema, choices, with_note, without
from portact.text.rendering import render

_NOTED_IF_DROPPED = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"pattern", "format", "minItems", "maxItems", "uniqueItems", "default", "enum"}
)
_OPENAPI = frozenset(
    {"type", "description", "nullable", "enum", "items", "properties", "required", "anyOf", "default"}
    | {"minimum", "maximum", "minLength", "maxLength", "pattern", "minItems", "maxItems"}
)
_ONLY_NULL = {"type": "string", "nullable": True, "description": "Always null."}


def keep_only(node: Schema, keywords: Collection[str]) -> Schema:
    """A copy of `node` with only `keywords`. A dropped constraint is noted in the description."""
    notes = [f"{k}: {render(v)}" for k, v in node.items() if k not in keywords and k in _NOTED_IF_DROPPED]
    kept = {keyword: value for keyword, value in node.items() if keyword in keywords}
    return with_note(kept, f"({', '.join(notes)})") if notes else kept


def simplified(node: Schema) -> Schema:
    """`node` in the keywords that every dialect has: no `allOf`, `oneOf` or tuple."""
    for branch in node.get("allOf", ()):
        if isinstance(branch, dict):
            properties = {**branch.get("properties", {}), **node.get("properties", {})}
            required = list(dict.fromkeys([*branch.get("required", ()), *node.get("required", ())]))
            node = {**branch, **node}
            if properties:
                node["properties"] = properties
            if required:
                node["required"] = required
    node = without(node, "allOf")
    if "oneOf" in node:
        node = {"anyOf": node["oneOf"], **without(node, "oneOf")}
    if "properties" in node:  # Beside properties, a union only adds conditions.
        node = {"type": "object", **without(node, "anyOf")}
    return tuple_as_list(node)


def gemini_json_schema(node: Schema) -> Schema:
    """Convert a node to the subset of JSON Schema that Gemini accepts."""
    if "const" in node:
        node = {**without(node, "const"), "enum": [node["const"]]}
    return keep_only(node, node.keys() - {"examples", "exclusiveMinimum", "exclusiveMaximum", "format"})


def gemini_openapi(node: Schema) -> Schema:
    """Convert a node to the subset of OpenAPI 3.0 that Gemini accepts."""
    node = simplified(node)
    if "anyOf" in node:
        branches = [_as_schema(b) for b in node["anyOf"] if b != _ONLY_NULL]
        nullable = {"nullable": True} if len(branches) < len(node["anyOf"]) else {}
        rest = keep_only(node, {"description", "default"})
        if len(branches) == 1:
            return {**branches[0], **nullable, **rest}
        return {"anyOf": branches, **nullable, **rest}
    names = Document({}).type_names(node)
    types = [name for name in names if name != "null"]
    node = {**node, "nullable": True} if "null" in names else node
    if (values := choices(node)) is not None and not any(isinstance(v, dict | list) for v in values):
        # Enums hold strings only. The call path reads "90" back as 90.
        words = [render(value) for value in values if value is not None]
        return keep_only(
            {**node, "type": "string", "enum": words}, {"type", "enum", "nullable", "description"}
        )
    if not types:
        return dict(_ONLY_NULL)
    if len(types) == 1:
        return _openapi_typed(node, types[0])
    rest = keep_only(node, {"description", "default", "nullable"})
    return {"anyOf": [_openapi_typed(without(node, *rest), name) for name in types], **rest}


def _openapi_typed(node: Schema, name: str) -> Schema:
    if name == "object" and (values := node.get("additionalProperties")):
        # Told only of an object with no properties, the model would leave it empty.
        each = f", each with a value of {render(values)}" if isinstance(values, dict) else ""
        node = with_note(node, f"Takes any keys{each}.")
    node = keep_only({**node, "type": name}, _OPENAPI - {"enum"})
    if node.get("default", "") is None:
        node = without(node, "default")
    properties = {key: _as_schema(child) for key, child in node.get("properties", {}).items()}
    required = [key for key in node.get("required", ()) if key in properties]
    items = _as_schema(node.get("items", True))
    node = without(node, "properties", "required", "items")
    if name == "object" and properties:
        return {**node, "properties": properties, **({"required": required} if required else {})}
    return {**node, "items": items} if name == "array" else node


def _as_schema(node: Node) -> Schema:
    scalars = [{"type": name} for name in ("string", "number", "boolean", "object")]
    return node if isinstance(node, dict) else {"anyOf": scalars}


def tuple_as_list(node: Schema) -> Schema:
    """A tuple as a list of any of its members, since `prefixItems` is unknown to draft 7."""
    if "prefixItems" not in node:
        return node
    members: list[Node] = []
    for member in [*node["prefixItems"], node.get("items", False)]:
        if member is not False and member not in members:
            members.append(member)
    listed = {
        **without(node, "prefixItems"),
        "items": members[0] if len(members) == 1 else {"anyOf": members},
    }
    return listed if len(members) == 1 else with_note(listed, f"In order: {render(node['prefixItems'])}.")
