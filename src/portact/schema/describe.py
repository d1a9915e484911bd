"""Short descriptions of a schema's type, for prompts and error messages."""

import json

from portact.schema.walk import Document, Node, Schema, choices

_PYTHON = {
    "string": "str",
    "number": "float",
    "integer": "int",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


def python_type(node: Node, document: Document, depth: int = 3) -> str:
    """The schema as a Python type annotation.

    Such as `list[int] | None`. The fields of an object are left out.
    """
    if isinstance(node, bool) or depth < 0:
        return "Any"
    if (values := choices(node)) is not None:
        return f"Literal[{', '.join(map(repr, values))}]"
    if "$ref" in node:
        return python_type(document.target(node["$ref"]), document, depth - 1)
    if "type" not in node and (branches := node.get("anyOf") or node.get("oneOf")):
        return " | ".join(dict.fromkeys(python_type(branch, document, depth - 1) for branch in branches))
    names = document.type_names(node)
    if len(names) > 5:
        return "Any"
    items = f"[{python_type(node['items'], document, depth - 1)}]" if node.get("items") else ""
    return " | ".join(_PYTHON[name] + (items if name == "array" else "") for name in names) or "None"


def expectation(nodes: list[Node], document: Document) -> str:
    """What a field takes, for an error message: `integer or null`, `one of "up", "down"`."""
    schemas = document.applicable_schemas(*nodes)
    values = [value for schema in schemas for value in choices(schema) or ()]
    if values and not any(_is_open(schema) for schema in schemas):
        return "one of " + ", ".join(json.dumps(value, ensure_ascii=False) for value in values[:30])
    names = dict.fromkeys(name for node in nodes for name in document.type_names(node))
    if not names or len(names) > 5:
        return "a value"
    formats = [schema["format"] for schema in schemas if "format" in schema]
    fields = dict.fromkeys(name for schema in schemas for name in schema.get("properties", ()))
    detail = ", ".join(formats or fields)
    return " or ".join(names) + (f" ({detail})" if detail else "")


def _is_open(schema: Schema) -> bool:
    """Whether the schema accepts values that are not listed in an `enum` or `const`."""
    return choices(schema) is None and schema.get("type", "null") != "null"
