"""The schema as it is exported: a plain object at the root, which every provider accepts."""

from collections.abc import Mapping
from copy import deepcopy

from portact.schema.walk import COMBINERS, Document, Node, Schema, rewrite, with_note, without

_ROOT_KEYWORDS = ("additionalProperties", "patternProperties", "minProperties", "maxProperties", "$defs")


def portable(schema: Schema, renames: Mapping[str, str]) -> Schema:
    """A fresh copy of `schema` for a model. It may accept more than the original, never less."""
    # Titles only cost tokens, and a discriminator's mapping dangles once definitions are inlined.
    schema = rewrite(deepcopy(schema), lambda node: without(node, "title", "discriminator"))
    document = Document(schema)
    properties, required = flattened(schema, document)
    for name, needs in schema.get("dependentRequired", {}).items():
        if name in properties and needs:
            others = " and ".join(renames.get(need, need) for need in needs)
            properties[name] = with_note(properties[name], f"With this, also give {others}.")
    for keyword in ("oneOf", "anyOf"):
        _explain_choice(keyword, schema, document, properties, renames)
    exported = {
        "type": "object",
        "properties": {renames.get(name, name): node for name, node in properties.items()},
        "required": [renames.get(name, name) for name in required],
        **{keyword: schema[keyword] for keyword in _ROOT_KEYWORDS if keyword in schema},
    }
    return exported if required else without(exported, "required")


def flattened(node: Schema, document: Document) -> tuple[dict[str, Schema], list[str]]:
    """The properties and the required keys of one object that stands for `node` and all its branches."""
    properties, required = _merged(node, document), _required(node, document)
    return properties | {name: {} for name in required if name not in properties}, required


def property_names(schema: Schema) -> list[str]:
    """Every top-level key that `schema` mentions, in order."""
    schemas = _object_schemas(schema, Document(schema))
    names = [name for keyword in ("properties", "required") for f in schemas for name in f.get(keyword, ())]
    return list(dict.fromkeys(names))


def _object_schemas(root: Schema, document: Document) -> list[Schema]:
    """What describes the object itself, its conditional parts included."""
    schemas = document.applicable_schemas(root)
    conditional = [schema[keyword] for schema in schemas for keyword in ("then", "else") if keyword in schema]
    conditional += [node for schema in schemas for node in schema.get("dependentSchemas", {}).values()]
    return document.applicable_schemas(root, *conditional)


def _merged(root: Schema, document: Document) -> dict[str, Schema]:
    """The root's own properties, then those that only its branches declare."""
    variants: dict[str, list[Node]] = {}
    own = root.get("properties", {})
    for schema in _object_schemas(root, document):
        for name, node in schema.get("properties", {}).items():
            known = variants.setdefault(name, [])
            if node not in known and (schema is root or not own.get(name)):
                known.append(node)
    merged = {}
    for name, nodes in variants.items():
        constraining = [node for node in nodes if isinstance(node, dict) and node]
        is_forbidden = own.get(name) is False or all(node is False for node in nodes)
        if is_forbidden:
            continue
        if len(constraining) > 1:
            merged[name] = {"anyOf": constraining}
        else:
            merged[name] = constraining[0] if constraining else {}
    return merged


def _required(node: Node, document: Document, seen: dict[int, list[str]] | None = None) -> list[str]:
    """The keys that are needed whichever branch is taken."""
    seen = {} if seen is None else seen
    if isinstance(node, bool):
        return []
    if id(node) not in seen:
        names = list(node.get("required", ()))
        if "$ref" in node:
            names += _required(document.target(node["$ref"]), document, seen)
        for keyword in COMBINERS:
            needs = [_required(branch, document, seen) for branch in node.get(keyword, ())]
            in_any_branch = [name for need in needs for name in need]
            if keyword == "allOf":
                names += in_any_branch
            else:
                names += [name for name in in_any_branch if all(name in need for need in needs)]
        seen[id(node)] = list(dict.fromkeys(names))
    return seen[id(node)]


def _explain_choice(
    keyword: str, root: Schema, document: Document, properties: dict[str, Schema], renames: Mapping[str, str]
) -> None:
    """Say in words what the union at the root said."""
    common = _required(root, document)
    groups = [[n for n in _required(b, document) if n not in common] for b in root.get(keyword, ())]
    if len(groups) < 2 or not all(groups):
        return
    options = "; ".join(" and ".join(renames.get(name, name) for name in group) for group in groups)
    note = f"Give {'exactly' if keyword == 'oneOf' else 'at least'} one of: {options}."
    for name in dict.fromkeys(name for group in groups for name in group):
        properties[name] = with_note(properties.get(name, {}), note)
