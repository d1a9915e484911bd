"""`ApiDocument`: an API's description, its references and the list of its operations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import PointerToNowhere, Unresolvable

from portact.errors import DefinitionError
from portact.schema.size_limits import MAX_DEPTH

Json = dict[str, Any]

METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "trace")


class Fault(Exception):
    """A mistake in the document. The operations that it touches are skipped."""


def as_object(value: Any, what: str) -> Json:
    """`value`, which must be an object or missing."""
    if not isinstance(value, dict | None):
        raise Fault(f"{what} should be an object, but is {value!r:.60}")
    return value or {}


def as_list(value: Any, what: str) -> list[Any]:
    """`value`, which must be a list or missing."""
    if not isinstance(value, list | None):
        raise Fault(f"{what} should be a list, but is {value!r:.60}")
    return value or []


def as_text(value: Any) -> str:
    """A name or a description as text. YAML gives a number where the author left out the quotes."""
    return str(value).strip() if isinstance(value, str | int | float) else ""


@dataclass(frozen=True, slots=True)
class Entry:
    """An operation as the document lists it. `item` is the Path Item that holds it."""

    method: str
    path: str
    item: Json
    node: Any

    @property
    def route(self) -> str:
        """Such as `GET /pets/{id}`."""
        return f"{self.method} {self.path}"

    @property
    def id(self) -> str:
        """The `operationId`, or empty text."""
        return as_text(self.get("operationId"))

    def get(self, key: str) -> Any:
        """A field of the operation, or `None`."""
        return self.node.get(key) if isinstance(self.node, dict) else None


class ApiDocument:
    """A Swagger 2.0, OpenAPI 3.0 or OpenAPI 3.1 document. It is never changed.

    Attributes:
        url: Where the document was fetched from, if it was.
        entries: Its operations, in order.
        faulty_paths: The reason for each path whose operations cannot be listed.
    """

    def __init__(self, root: Any, url: str | None) -> None:
        self.version = _version(root)
        self.root: Json = root
        self.url = url
        self._resolver = Registry().resolver_with_root(Resource.opaque(root))
        self._targets: dict[str, Any] = {}
        self.entries: list[Entry] = []
        self.faulty_paths: dict[str, str] = {}
        paths = root.get("paths") or {}
        if not isinstance(paths, dict):
            raise DefinitionError("The document's 'paths' is no object. Map each path to its operations.")
        for path, item in paths.items():
            if not str(path).startswith("x-"):
                self._add_path(str(path), item)

    @property
    def is_swagger(self) -> bool:
        """Whether this is a Swagger 2.0 document."""
        return self.version.startswith("2")

    def target(self, reference: Any) -> Any:
        """What a `$ref` points to. Only references within the document are followed."""
        if not isinstance(reference, str) or not reference.startswith("#"):
            raise Fault(
                f"$ref {reference!r:.200} is remote, and is never fetched. Bundle the document into one file"
            )
        if reference not in self._targets:
            try:
                self._targets[reference] = self._lookup(reference)
            except (Unresolvable, TypeError, ValueError):
                raise Fault(f"$ref {reference!r:.200} points at nothing. Add its definition") from None
        return self._targets[reference]

    def resolved(self, node: Any, what: str) -> Json:
        """An object that is no schema, with its `$ref` followed. Fields beside the `$ref` win."""
        node = as_object(node, what)
        for _ in range(MAX_DEPTH):
            if "$ref" not in node:
                return dict(node)
            own = {key: value for key, value in node.items() if key != "$ref"}
            node = as_object(self.target(node["$ref"]), what) | own
        raise Fault(f"the $ref of {what} goes round in a circle")

    def _lookup(self, reference: str) -> Any:
        try:
            return self._resolver.lookup(reference).contents
        except PointerToNowhere:  # A dict from `yaml.safe_load` has the number 200 for the key "200".
            node: Any = self.root
            for segment in reference.split("/")[1:]:
                if isinstance(node, dict):
                    node = {str(key): child for key, child in node.items()}
                node = Resource.opaque(node).pointer(f"/{segment}", self._resolver).contents
            return node

    def _add_path(self, path: str, item: Any) -> None:
        try:
            item = self.resolved(item, "the path")
        except Fault as fault:
            self.faulty_paths[path] = f"{fault}."
            return
        self.entries += [
            Entry(key.upper(), path, item, item[key]) for key in item if str(key).lower() in METHODS
        ]


def _version(root: Any) -> str:
    if not isinstance(root, dict) or not root.keys() & {"openapi", "swagger"}:
        raise DefinitionError(
            "This is no OpenAPI document: it has no 'openapi' or 'swagger' field. "
            "Give the JSON or YAML description, such as /openapi.json, and not a page that shows it."
        )
    version = as_text(root.get("openapi", root.get("swagger")))
    if version.partition(".")[0] not in ("2", "3"):
        raise DefinitionError(f"The document has version {version!r}. Convert it to OpenAPI 3.0 or 3.1.")
    return version
