"""`Operation`: what is kept of one operation of a document, in order to call it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from portact.schema.walk import Node, Schema
from portact.tools.openapi.styles import Style

Place = Literal["path", "query", "header", "cookie", "body", "whole_body"]
"""Where a value goes. `body` is a field of the body."""

Requirement = tuple[str, ...]
"""The names of security schemes that a request must satisfy together."""


@dataclass(slots=True)
class Input:
    """A parameter, a top-level field of the body, or a whole body.

    Attributes:
        name: Its name in the request.
        argument: Its name for the model, which differs only on a clash.
        style: `None` for a body, or a field of one, that is written by its media type.
        media_type: That of a form's field, if the document gives one.
        fixed: The key of `fixed` that sets it. The model then does not see it.
    """

    name: str
    place: Place
    schema: Node
    is_required: bool
    style: Style | None = None
    media_type: str | None = None
    is_file: bool = False
    argument: str = ""
    fixed: str | None = None


@dataclass(slots=True)
class Body:
    """A request body.

    Attributes:
        others: The schema of fields that are not declared. `False` if there may be none.
        choices: Sets of fields, of which at least one set must be given.
    """

    media_type: str
    is_required: bool
    inputs: list[Input]
    is_object: bool = False
    others: Node = False
    choices: list[list[str]] = field(default_factory=list)


@dataclass(slots=True)
class Operation:
    """One operation.

    Attributes:
        server: The URL that `path` is appended to. It is empty if the document gives no absolute one.
        inputs: The parameters, and then the inputs of `body`.
        schema: That of the model's arguments, without the definitions that it refers to.
        security: Alternatives, of which one must be met. `None` if the document does not say.
    """

    method: str
    path: str
    server: str
    description: str
    inputs: list[Input]
    body: Body | None
    accept: str
    schema: Schema
    security: list[Requirement] | None

    @property
    def is_read_only(self) -> bool:
        """Whether HTTP defines the method as safe."""
        return self.method in ("GET", "HEAD", "OPTIONS", "TRACE")
