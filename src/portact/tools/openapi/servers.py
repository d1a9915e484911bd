"""Finding the URL of each operation's server."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urljoin

import httpx

from portact.errors import DefinitionError
from portact.tools.openapi import swagger
from portact.tools.openapi.document import ApiDocument, Entry, Fault, as_list, as_object, as_text

Origin = tuple[str, str, int | None]

TEMPLATE_VARIABLE = re.compile(r"\{([^{}]+)\}")
_BARE_HOST = re.compile(r"(?:[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}|localhost|[\d.]{7,})(?::\d+)?(?:/|$)")


def origin_of(url: httpx.URL) -> Origin:
    """The scheme, the host and the port."""
    return url.scheme, url.host, url.port


@lru_cache(maxsize=64)
def server_origin(url: str) -> Origin:
    """The origin of a server's URL. Every call asks for it, and parsing a URL is slow."""
    return origin_of(httpx.URL(url))


class Servers:
    """The servers of one document.

    Attributes:
        variables: The keys of `fixed` that name a variable of a server.
    """

    def __init__(self, document: ApiDocument, base_url: str | None, fixed: Mapping[str, Any]) -> None:
        self._document, self._fixed = document, fixed
        self._base_url = None if base_url is None else _checked(str(base_url))
        self.variables: set[str] = set()

    def url_of(self, entry: Entry | None) -> str:
        """The URL of an operation's server, or of the document's own. Empty if there is no absolute one."""
        try:
            declared = self._declared(entry)
        except Fault:
            if self._base_url is None:
                raise
        return self._base_url or _absolute(declared, self._document.url)

    def home(self) -> Origin | None:
        """The only origin that is sent credentials: the API's own, or else the one of all operations."""
        with suppress(Fault):
            if url := self.url_of(None):
                return server_origin(url)
        urls = set()
        for entry in self._document.entries:
            with suppress(Fault):
                urls.add(self.url_of(entry))
        origins = {server_origin(url) if url else None for url in urls}
        return origins.pop() if len(origins) == 1 else None

    def _declared(self, entry: Entry | None) -> str:
        if self._document.is_swagger:
            return swagger.server_url(self._document, entry and entry.get("schemes"))
        own = entry and (entry.get("servers") or entry.item.get("servers"))
        servers = as_list(own or self._document.root.get("servers"), "servers")
        server = as_object(servers[0], "a server") if servers else {"url": "/"}
        variables = as_object(server.get("variables"), "a server's variables")

        def value(match: re.Match[str]) -> str:
            name = match[1]
            if name in self._fixed and as_text(self._fixed[name]):
                self.variables.add(name)
                return as_text(self._fixed[name])
            default = as_object(variables.get(name), "a server's variable").get("default")
            return match[0] if default is None else as_text(default)

        return TEMPLATE_VARIABLE.sub(value, as_text(server.get("url")))


@lru_cache(maxsize=64)
def _absolute(declared: str, document_url: str | None) -> str:
    if _BARE_HOST.match(declared):
        declared = f"//{declared}"
    with suppress(ValueError, httpx.InvalidURL):
        url = httpx.URL(urljoin(document_url or "https:", declared or "/"))
        if _is_usable(url) and "{" not in declared:
            return str(url.copy_with(userinfo=b"", fragment=None))
    return ""


def _checked(base_url: str) -> str:
    with suppress(ValueError, httpx.InvalidURL):
        url = httpx.URL(base_url)
        if _is_usable(url) and not url.userinfo:
            return str(url.copy_with(fragment=None))
    raise DefinitionError(
        "base_url should be an http or https URL, such as https://api.example.com/v1, with no password "
        "in it. Give credentials as auth."
    )


def _is_usable(url: httpx.URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.host)
