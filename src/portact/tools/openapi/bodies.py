"""Reading an operation's request body."""

from __future__ import annotations

import re
from itertools import chain

from portact.schema.walk import Node, with_note
from portact.tools.openapi import media_types
from portact.tools.openapi.document import Fault, Json, as_object, as_text
from portact.tools.openapi.fields import FieldReader
from portact.tools.openapi.keywords import is_file
from portact.tools.openapi.operation import Body, Input
from portact.tools.openapi.schemas import SchemaConverter
from portact.tools.openapi.styles import Style

_SCALAR_TYPES = {"string", "number", "integer", "boolean", "null"}
_HEADER_VALUE = re.compile(r"[!-~][ -~]*")


class BodyReader:
    """Reads the request bodies of one document."""

    def __init__(self, schemas: SchemaConverter) -> None:
        self._schemas = schemas
        self._fields = FieldReader(schemas.converted)

    def read(self, node: Json) -> Body | None:
        """The body that a Request Body Object describes, in the best of its media types."""
        content = {as_text(key): value for key, value in as_object(node.get("content"), "content").items()}
        if not content:
            return None
        offered = media_types.preferred(content)
        described = as_object(content[offered], offered)
        schema = self._schemas.convert(described.get("schema"))
        media_type = self._concrete(offered, schema)
        is_required = node.get("required") is True
        has_fields = media_types.is_json(media_type) or media_types.is_form(media_type)
        if has_fields and self._fields.is_object(schema):
            return self._object(media_type, is_required, schema, described)
        if media_types.is_form(media_type) and schema in ({}, True):
            return Body(media_type, is_required, [], is_object=True, others=True)
        if media_types.is_multipart(media_type):
            raise Fault(f"its {media_type} body is no object. Describe the parts as properties")
        return Body(media_type, is_required, [self._whole(media_type, is_required, schema, node)])

    def _concrete(self, media_type: str, schema: Node) -> str:
        """The type to send. A range such as `*/*` is none."""
        if not _HEADER_VALUE.fullmatch(media_type):
            raise Fault(f"{media_type!r:.60} is no media type")
        if "*" not in media_type:
            return media_type
        if media_type.startswith("text/"):
            return "text/plain"
        if media_type.startswith(("*", "application/")) and not self._holds_file(schema):
            return media_types.JSON
        return media_types.BINARY

    def _object(self, media_type: str, is_required: bool, schema: Node, described: Json) -> Body:
        fields = self._fields.fields(schema)
        properties = dict(fields.properties)
        for name in chain(fields.required, *fields.choices):
            properties.setdefault(name, {})
        required = set(fields.required)
        inputs = [Input(name, "body", child, name in required) for name, child in properties.items()]
        if media_types.is_form(media_type):
            encodings = as_object(described.get("encoding"), "encoding")
            for each in inputs:
                self._add_encoding(each, as_object(encodings.get(each.name), "an encoding"), media_type)
        others = not properties if fields.others is None else fields.others
        return Body(media_type, is_required, inputs, True, True if others == {} else others, fields.choices)

    def _add_encoding(self, field: Input, encoding: Json, form_type: str) -> None:
        if encoding.keys() & {"style", "explode", "allowReserved"}:
            field.style = Style.of(encoding, "form")
        part_type = as_text(encoding.get("contentType")).partition(",")[0]
        if _HEADER_VALUE.fullmatch(part_type) and "*" not in part_type:
            field.media_type = part_type
        field.is_file = media_types.is_multipart(form_type) and self._holds_file(field.schema)
        if field.is_file and isinstance(field.schema, dict):
            field.schema = with_note(field.schema, "The content of the file, not its name.")

    def _whole(self, media_type: str, is_required: bool, schema: Node, node: Json) -> Input:
        """The argument `body`. Unless it is JSON, the model writes the content itself."""
        is_raw = not media_types.is_json(media_type)
        if not isinstance(schema, dict):
            schema = {}
        if is_raw and not self._schemas.converted.types(schema) <= _SCALAR_TYPES:
            names = ", ".join(self._fields.fields(schema).properties)
            schema = with_note({"type": "string"}, f"Its fields are {names}." if names else "")
        if description := as_text(node.get("description")):
            schema = with_note(schema, description)
        if is_raw:
            schema = with_note(schema, f"The content, as {media_type}.")
        return Input("body", "whole_body", schema, is_required, is_file=is_raw)

    def _holds_file(self, node: Node) -> bool:
        """Whether `node` describes a file or a list of files."""
        converted = self._schemas.converted
        schemas = converted.applicable_schemas(node)
        items = converted.applicable_schemas(*(schema["items"] for schema in schemas if "items" in schema))
        return any(map(is_file, schemas + items))
