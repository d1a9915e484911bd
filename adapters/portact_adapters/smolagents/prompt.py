"""A tool as a Python stub. `CodeAgent` sends no schema, so this is all that its model knows of the tool."""

import inspect
import re
import textwrap

from portact import BaseAction
from portact.adapter.schemas import Document, Schema, descendants, python_type, tool_schema, without
from portact.adapter.values import render

_IN_SIGNATURE = frozenset({"type", "enum", "const", "anyOf", "items"})


def code_prompt(action: BaseAction, name: str, description: str) -> str:
    """The stub for `action`, with its schema in the signature and the docstring."""
    schema = tool_schema(action, identifiers_only=True)
    document, required = Document(schema), schema.get("required", ())
    signature, notes, optional_seen = [], [], False
    for parameter, node in schema["properties"].items():
        if parameter in required and optional_seen and "*" not in signature:
            signature.append("*")  # Python lets a required parameter follow an optional one only by keyword.
        default = ""
        if parameter not in required:
            default = f" = {node['default']!r}" if "default" in node else " = ..."
        optional_seen = optional_seen or bool(default)
        signature.append(f"{parameter}: {python_type(node, document)}{default}")
        if note := f"{node.get('description', '')} {_details(node)}".strip():
            notes.append(f"    {parameter}: {note}")
    sections = [description, "\n".join(["Args:", *notes]) if notes else ""]
    if "$defs" in schema:
        sections.append(f"$defs: {render(schema['$defs'])}")
    docstring = "\n\n".join(filter(None, sections)).replace('"""', "'''")
    raw = "r" if "\\" in docstring else ""
    body = textwrap.indent(f'{raw}"""{docstring}\n"""', "    ")
    return f"def {name}({', '.join(signature)}) -> {_returns(action)}:\n{body}"


def _details(node: Schema) -> str:
    """The schema, if it says more than the annotation does."""
    schema = without(node, "description", "default")
    return f"Schema: {render(schema)}" if any(n.keys() - _IN_SIGNATURE for n in descendants(schema)) else ""


def _returns(action: BaseAction) -> str:
    try:
        annotation = inspect.signature(action.execute).return_annotation
    except ValueError:  # Some built-in callables have no signature.
        return "Any"
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    if annotation is inspect.Signature.empty or "ActionOutput" in text:
        return "Any"
    return re.sub(r"[\w<>]+\.(?=[\w<])", "", text)
