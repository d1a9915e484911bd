"""Reading one operation of a document: its inputs, their names and the schema of the model's arguments."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from portact.schema.walk import Node, Schema, with_note
from portact.tools.openapi import media_types, swagger
from portact.tools.openapi.bodies import BodyReader
from portact.tools.openapi.document import ApiDocument, Entry, Fault, Json, as_list, as_object, as_text
from portact.tools.openapi.operation import Body, Input, Operation, Requirement
from portact.tools.openapi.schemas import SchemaConverter, check_size
from portact.tools.openapi.security import HEADER_NAME, Security
from portact.tools.openapi.servers import TEMPLATE_VARIABLE, Servers
from portact.tools.openapi.styles import Style

_PLACES = ("path", "query", "header", "cookie")
# The specification has the first three ignored. The others would change where or how the request is sent.
_RESERVED_HEADERS = frozenset(
    {"accept", "content-type", "authorization", "proxy-authorization", "cookie", "host", "content-length"}
    | {"transfer-encoding", "accept-encoding", "connection", "upgrade", "expect", "te"}
)


class OperationReader:
    """Reads the operations of one document.

    Args:
        fixed: The names of the inputs that the application sets.
        given_headers: The names of the headers that it is known to send.
    """

    def __init__(
        self,
        document: ApiDocument,
        servers: Servers,
        security: Security,
        fixed: Collection[str],
        given_headers: Collection[str],
    ) -> None:
        self.schemas = SchemaConverter(document)
        self._document, self._servers, self._security = document, servers, security
        self._bodies = BodyReader(self.schemas)
        self._fixed = fixed
        self._fixed_headers = {name.lower(): name for name in fixed}
        self._hidden_headers = _RESERVED_HEADERS | {name.lower() for name in given_headers}

    def read(self, entry: Entry) -> Operation:
        """The operation. Raises `Fault` if the document describes it wrongly."""
        if not isinstance(entry.node, dict):
            raise Fault(f"the operation should be an object, but is {entry.node!r:.60}")
        path = "/" + entry.path.partition("#")[0].removeprefix("/")
        declared, body_node = self._declared(entry)
        security = self._security.required_by(entry)
        parameters = [*self._path_parameters(path, declared), *self._other_parameters(declared, security)]
        body = self._bodies.read(body_node)
        inputs = parameters + (body.inputs if body else [])
        _name_arguments(inputs)
        for each in inputs:
            each.fixed = self._fixed_key(each)
        schema = _arguments_schema(inputs, body)
        check_size(schema)
        server, accept = self._servers.url_of(entry), self._accept(entry)
        return Operation(
            entry.method, path, server, _description(entry), inputs, body, accept, schema, security
        )

    def _declared(self, entry: Entry) -> tuple[list[Json], Json]:
        """The Parameter Objects and the Request Body Object. An operation's parameter replaces a path's."""
        parameters: dict[tuple[str, str], Json] = {}
        for holder in (entry.item, entry.node):
            for node in as_list(holder.get("parameters"), "parameters"):
                parameter = self._document.resolved(node, "a parameter")
                name, place = as_text(parameter.get("name")), as_text(parameter.get("in"))
                if not name or not place:
                    raise Fault("a parameter lacks its 'name' or its 'in'")
                key = name.lower() if place == "header" else name
                parameters[place, key] = parameter | {"name": name, "in": place}
        if self._document.is_swagger:
            return swagger.upgraded(self._document, entry, list(parameters.values()))
        return list(parameters.values()), self._document.resolved(entry.get("requestBody"), "requestBody")

    def _path_parameters(self, path: str, declared: list[Json]) -> Iterator[Input]:
        """One for each variable of the path. One that is not declared is taken for text."""
        by_name = {node["name"]: node for node in declared if node["in"] == "path"}
        for name in dict.fromkeys(TEMPLATE_VARIABLE.findall(path)):
            node = by_name.get(name, {"schema": {"type": "string"}})
            yield Input(name, "path", self._schema(node), True, Style.of(node, "simple"))

    def _other_parameters(self, declared: list[Json], security: list[Requirement] | None) -> Iterator[Input]:
        credentials = self._security.places(security)
        for node in declared:
            name, place = node["name"], node["in"]
            if place not in _PLACES:
                raise Fault(f"the parameter {name!r} is in {place!r}. Use one of {', '.join(_PLACES)}")
            if place == "header" and not HEADER_NAME.fullmatch(name):
                raise Fault(f"{name!r} is no valid name for a header")
            is_header = place == "header"
            is_hidden = (place, name.lower() if is_header else name) in credentials
            is_hidden = is_hidden or (is_header and name.lower() in self._hidden_headers)
            each = Input(name, place, True, node.get("required") is True)
            if place != "path" and (not is_hidden or self._fixed_key(each)):
                each.schema, each.style = (
                    self._schema(node),
                    Style.of(node, "simple" if is_header else "form"),
                )
                yield each

    def _schema(self, parameter: Json) -> Node:
        source = parameter.get("schema")
        for described in as_object(parameter.get("content"), "content").values():
            source = as_object(described, "content").get("schema")
        schema = self.schemas.convert(source)
        description = as_text(parameter.get("description"))
        if description and isinstance(schema, dict):
            return {**schema, "description": description}
        return schema

    def _fixed_key(self, each: Input) -> str | None:
        for name in (each.argument, each.name):
            if name in self._fixed:
                return name
        return self._fixed_headers.get(each.name.lower()) if each.place == "header" else None

    def _accept(self, entry: Entry) -> str:
        """The `Accept` header: a JSON type if the operation offers one, or else all that it offers."""
        offered: list[str] = []
        with suppress(Fault):  # Replies are not checked, so a fault in their description does no harm.
            if self._document.is_swagger:
                offered += swagger.media_types(self._document, entry, "produces")
            for status, node in as_object(entry.get("responses"), "responses").items():
                if str(status).startswith("2"):
                    content = self._document.resolved(node, "a response").get("content")
                    offered += map(str, as_object(content, "content"))
        offered = [name for name in dict.fromkeys(offered) if re.fullmatch(r"[!-~]+/[ -~]*[!-~]", name)]
        if as_json := [name for name in offered if media_types.is_json(name)]:
            return media_types.preferred(as_json)
        return ", ".join(offered) or "*/*"


def _name_arguments(inputs: list[Input]) -> None:
    """Of inputs with one name, the first keeps it. The others get their place in front, as in `body_id`."""
    names = {each.name for each in inputs}
    taken: set[str] = set()
    for each in inputs:
        each.argument = each.name
        while each.argument in taken or (each.argument != each.name and each.argument in names):
            each.argument = f"{each.place.removeprefix('whole_')}_{each.argument}"
        taken.add(each.argument)


def _arguments_schema(inputs: list[Input], body: Body | None) -> Schema:
    shown = [each for each in inputs if each.fixed is None]
    schema: Schema = {
        "type": "object",
        "properties": {each.argument: each.schema for each in shown},
        "additionalProperties": body.others if body else False,
    }
    required = [each.argument for each in shown if each.is_required and each.place != "body"]
    rules = _body_rules(body) if body else {}
    if body and rules and not body.is_required and all(each.fixed is None for each in body.inputs):
        # The rules of an optional body hold once any argument is given that is no parameter.
        parameters = [each.argument for each in shown if each.place != "body"]
        schema |= {"if": {"not": {"propertyNames": {"enum": parameters}}}, "then": rules}
        for name in rules.get("required", ()):
            if isinstance(node := schema["properties"][name], dict):
                schema["properties"][name] = with_note(node, "Required if any field of the body is given.")
    else:
        required += rules.pop("required", [])
        schema |= rules
    return {**schema, "required": required} if required else schema


def _body_rules(body: Body) -> Schema:
    """Which of the body's fields the model must give."""
    shown = {each.name: each for each in body.inputs if each.fixed is None and each.place == "body"}
    rules: dict[str, Any] = {}
    if required := [each.argument for each in shown.values() if each.is_required]:
        rules["required"] = required
    choices = [tuple(shown[name].argument for name in names if name in shown) for names in body.choices]
    if choices and all(choices):
        rules["anyOf"] = [{"required": list(names)} for names in dict.fromkeys(choices)]
    return rules


def _description(entry: Entry) -> str:
    summary = as_text(entry.get("summary") or entry.item.get("summary"))
    details = as_text(entry.get("description") or entry.item.get("description"))
    if details.startswith(summary.removesuffix(".")):
        summary = ""
    deprecated = "Deprecated." if entry.get("deprecated") is True else ""
    return "\n\n".join(filter(None, (summary, details, deprecated, entry.route)))
