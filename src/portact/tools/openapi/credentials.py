"""What the application adds to each request: its `auth`, its `headers` and its `fixed` values."""

from __future__ import annotations

import re
import traceback
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from portact.calls.exceptions import NO_DEPS, is_from_none
from portact.concurrency.job import is_async
from portact.errors import ActionError, DefinitionError
from portact.log import logger
from portact.text.secret_names import is_secret_name
from portact.tools.openapi.masking import Secrets
from portact.tools.openapi.operation import Operation, Requirement
from portact.tools.openapi.security import BASIC, BEARER, HEADER_NAME, Scheme

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SECRET_HEADER = re.compile("(?:(?<!idempotency-)key|token|auth|session|session-id|signature)$")
_FORMS_OF_AUTH = "a key or token, (user, password), an httpx.Auth, or a dict of those by security scheme"


@dataclass(slots=True, repr=False)
class Additions:
    """What the application adds to one request. The names of headers are in lower case."""

    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    auth: httpx.Auth | None = None
    secrets: Secrets = field(default_factory=Secrets)


class Credentials:
    """The application's `auth`, `headers` and `fixed`. Each may depend on the caller's `deps`."""

    __slots__ = ("_auth", "_fixed", "_headers", "_schemes")

    def __init__(self, schemes: dict[str, Scheme], auth: Any, headers: Any, fixed: Mapping[str, Any]) -> None:
        self._schemes, self._auth, self._headers, self._fixed = schemes, auth, headers, dict(fixed)
        by_scheme = auth.values() if isinstance(auth, Mapping) else ()
        if any(callable(each) and is_async(each) for each in (auth, headers, *by_scheme, *fixed.values())):
            raise DefinitionError("auth, headers and fixed take sync functions of deps, and one is async.")
        if not callable(auth):
            self._check_auth(auth)
        if not callable(headers):
            _checked_headers(headers)

    def for_request(self, operation: Operation, deps: Any, *, is_home: bool) -> Additions:
        """What to add for this caller. A server other than the API's own gets no credential and no header."""
        added = Additions()
        try:
            self._add_fixed(added, operation, deps, is_home)
            if is_home:
                self._add_headers(added, deps)
                self._add_auth(added, operation.security, deps)
        except DefinitionError as error:
            raise ActionError(
                f"The request was not sent, as the application is set up wrongly. {error}"
            ) from None
        return added

    def _add_fixed(self, added: Additions, operation: Operation, deps: Any, is_home: bool) -> None:
        for each in operation.inputs:
            if each.fixed is None:
                continue
            is_secret = self._is_secret(each.name)
            if is_home or not is_secret:
                added.fixed[each.argument] = value = _for_caller(self._fixed[each.fixed], deps, "fixed")
                if is_secret and isinstance(value, str):
                    added.secrets.add_header("", value)

    def _add_headers(self, added: Additions, deps: Any) -> None:
        added.headers = _checked_headers(_for_caller(self._headers, deps, "headers"))
        for name, value in added.headers.items():
            if _SECRET_HEADER.search(name) or self._is_secret(name):
                added.secrets.add_header(name, value)

    def _is_secret(self, name: str) -> bool:
        return is_secret_name(name) or any(
            each.name in (name, name.lower()) for each in self._schemes.values()
        )

    def _add_auth(self, added: Additions, alternatives: list[Requirement] | None, deps: Any) -> None:
        if self._auth is None or alternatives == []:
            return
        auth = _for_caller(self._auth, deps, "auth")
        self._check_auth(auth)
        if isinstance(auth, httpx.Auth):
            added.auth = auth
        elif isinstance(auth, Mapping) and alternatives:
            given = {
                name: _for_caller(auth.get(name), deps, "auth") for names in alternatives for name in names
            }
            self._check_auth({name: value for name, value in given.items() if name in auth})
            for name in _best_met(alternatives, {name for name in given if given[name] is not None}):
                _apply(self._schemes[name], given[name], added)
        elif auth is not None and alternatives:
            _apply(self._scheme_for(auth, alternatives, added), auth, added)

    def _scheme_for(self, credential: Any, alternatives: list[Requirement], added: Additions) -> Scheme:
        """The first scheme that this one credential satisfies, beside the headers that are given."""
        candidates = []
        for names in alternatives:
            schemes = [self._schemes.get(name, BEARER) for name in names]
            unmet = [each for each in schemes if each.place != "header" or each.name not in added.headers]
            if len(unmet) <= 1:
                candidates += unmet or schemes
        is_pair = isinstance(credential, tuple)
        for scheme in candidates:
            if scheme.takes_password == is_pair:
                return scheme
        if is_pair:
            return BASIC
        if candidates:
            return candidates[0]
        raise DefinitionError(
            f"This operation needs {' and '.join(alternatives[0])}. Give auth as a dict of them."
        )

    def _check_auth(self, auth: Any) -> None:
        if not isinstance(auth, Mapping):
            _check_credential(auth)
            return
        for name, credential in auth.items():
            if name not in self._schemes:
                known = ", ".join(self._schemes) or "none that can be used. Give headers instead"
                raise DefinitionError(f"auth names the security scheme {name!r}. The document has: {known}.")
            if isinstance(credential, tuple) and not self._schemes[name].takes_password:
                raise DefinitionError(f"The security scheme {name!r} takes a key or a token, not a pair.")
            if not callable(credential):
                _check_credential(credential)


def _for_caller(given: Callable[[Any], Any] | Any, deps: Any, option: str) -> Any:
    if not callable(given):
        return given
    try:
        return given(deps)
    except ActionError:
        raise
    except Exception as error:
        log_without_text(f"The {option} function of an API", error)
        # Neither its text, which may hold a credential, nor its cause, which may look like a lost reply.
        cause = f"the application's {option} function raised {type(error).__name__}"
        remedy = NO_DEPS if deps is None and is_from_none(error) else ""
        raise ActionError(f"The request was not sent: {cause}. {remedy}".rstrip()) from None


def log_without_text(source: str, error: Exception) -> None:
    """Log an exception's class and where it was raised. Its text may hold a credential."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error("%s raised %s\n%s", source, type(error).__name__, frames)


def _check_credential(credential: Any) -> None:
    if isinstance(credential, httpx.Auth | None):
        return
    parts = credential if isinstance(credential, tuple) and len(credential) == 2 else (credential,)
    if not all(isinstance(part, str) for part in parts):
        raise DefinitionError(f"auth holds a {type(credential).__name__}. Give {_FORMS_OF_AUTH}.")
    if not any(parts) or any(CONTROL_CHARACTER.search(part.strip()) for part in parts):
        raise DefinitionError("auth is empty, or has a line break or another control character inside it.")


def _checked_headers(headers: Any) -> dict[str, str]:
    if not isinstance(headers, Mapping | None):
        raise DefinitionError(f"headers is a {type(headers).__name__}. Give a dict, or a function of deps.")
    checked = {}
    for name, value in (headers or {}).items():
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
            raise DefinitionError("A key of headers is no valid name for a header.")
        if not isinstance(value, str | int | None) or CONTROL_CHARACTER.search(str(value).strip()):
            raise DefinitionError(f"The header {name} should be text, with no line break inside it.")
        if value is not None:
            checked[name.lower()] = str(value).strip()
    return checked


def _best_met(alternatives: list[Requirement], given: set[str]) -> list[str]:
    """The first alternative that is met in full, or else the part that is given of the best one."""
    best = max(alternatives, key=lambda names: len(given.intersection(names)) / len(names))
    return [name for name in best if name in given]


def _apply(scheme: Scheme, credential: Any, added: Additions) -> None:
    """Put a credential in its place. A header that the application gives itself is kept."""
    if isinstance(credential, httpx.Auth):
        added.auth = credential
        return
    if scheme.takes_password:
        user, password = (
            credential if isinstance(credential, tuple) else credential.strip().partition(":")[::2]
        )
        added.secrets.add(password or user)
        if scheme.prefix == "Digest":
            added.auth = httpx.DigestAuth(user, password)
            return
        credential = b64encode(f"{user}:{password}".encode()).decode()
    text = credential.strip()
    if scheme.prefix:
        text = f"{scheme.prefix} {text.removeprefix(f'{scheme.prefix} ')}"
    added.secrets.add_header("", text)
    place = {"header": added.headers, "query": added.query, "cookie": added.cookies}[scheme.place]
    place.setdefault(scheme.name, text)
