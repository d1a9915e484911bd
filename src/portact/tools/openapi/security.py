"""A document's security schemes, and which of them each operation requires."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from portact.tools.openapi.document import ApiDocument, Entry, Fault, Json, as_list, as_object, as_text
from portact.tools.openapi.operation import Requirement

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Scheme:
    """Where a credential goes.

    Attributes:
        prefix: The word before it in an `Authorization` header. An API key has none.
    """

    place: str
    name: str
    prefix: str = ""

    @property
    def takes_password(self) -> bool:
        """Whether the credential is a user's name and password."""
        return self.prefix in ("Basic", "Digest")


BEARER = Scheme("header", "authorization", "Bearer")
BASIC = Scheme("header", "authorization", "Basic")


class Security:
    """The security of one document.

    Attributes:
        schemes: By name. The names of headers are in lower case.
    """

    def __init__(self, document: ApiDocument) -> None:
        self._root = document.root
        self._is_stated = "security" in self._root or any(entry.get("security") for entry in document.entries)
        self.schemes: dict[str, Scheme] = {}
        for name, node in _declared_schemes(document.root).items():
            with suppress(Fault):  # An `auth` that names it is then refused.
                self.schemes[str(name)] = _scheme(document.resolved(node, "a security scheme"))

    def required_by(self, entry: Entry) -> list[Requirement] | None:
        """The operation's alternatives. It is public if there are none, and `None` if that is not stated."""
        declared = entry.node.get("security", self._root.get("security"))
        if declared is not None:
            alternatives = [
                as_object(each, "a security requirement") for each in as_list(declared, "security")
            ]
            return [tuple(map(str, names)) for names in alternatives if names]
        if self._is_stated:
            return None
        # The document never says where its schemes apply, or it has none.
        return [(name,) for name in self.schemes] or [("",)]

    def places(self, alternatives: list[Requirement] | None) -> set[tuple[str, str]]:
        """The place and the name of each credential that these alternatives may send."""
        schemes = [self.schemes.get(name, BEARER) for names in alternatives or () for name in names]
        return {(scheme.place, scheme.name) for scheme in schemes}


def _declared_schemes(root: Json) -> Json:
    with suppress(Fault):
        components = as_object(root.get("components"), "components")
        return as_object(
            components.get("securitySchemes", root.get("securityDefinitions")), "securitySchemes"
        )
    return {}


def _scheme(node: Json) -> Scheme:
    kind, name, place = (as_text(node.get(key)) for key in ("type", "name", "in"))
    prefix = as_text(node.get("scheme")).capitalize()
    if kind in ("oauth2", "openIdConnect"):
        return BEARER
    if kind == "basic":
        return BASIC
    if kind == "http" and HEADER_NAME.fullmatch(prefix):
        return Scheme("header", "authorization", prefix)
    if kind == "apiKey" and place == "header" and HEADER_NAME.fullmatch(name):
        return Scheme(place, name.lower())
    if kind == "apiKey" and place in ("query", "cookie") and name:
        return Scheme(place, name)
    raise Fault("the security scheme cannot be used")
