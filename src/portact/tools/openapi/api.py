"""`Api`: calls the operations of one document, from the request to the result."""

from __future__ import annotations

import time
from functools import partial
from hashlib import sha256
from typing import Any, Self

import httpx

from portact.calls.output import ActionOutput
from portact.concurrency.cancel_scope import check_cancelled, time_left
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError, OutcomeUnknown
from portact.stores.keys import canonical_text
from portact.tools.openapi.credentials import Additions, Credentials, log_without_text
from portact.tools.openapi.media_types import is_json
from portact.tools.openapi.operation import Operation
from portact.tools.openapi.replies import error_for, result_of
from portact.tools.openapi.request import build_request
from portact.tools.openapi.servers import Origin, origin_of, server_origin
from portact.tools.openapi.transport import Reply, asend, send

DEFAULT_TIMEOUT = 30.0
MAX_REDIRECTS = 5

_GRACE = 0.1  # So that the call ends by the deadline of its action or run, and not by this client's error.
_SEE_ELSEWHERE = (httpx.codes.FOUND, httpx.codes.SEE_OTHER)
_NOT_HOME = (
    "No credentials were sent, as this operation has its own server. To send them, give it as base_url."
)


class NotSent(ActionError):
    """The server could not be reached, so nothing was done."""

    is_transient = True


class Api:
    """What the operations of one document share. It never changes.

    Args:
        home: The only origin that is sent credentials.
        paths: Every path of the document, by method.
    """

    __slots__ = ("_credentials", "_home", "_paths")

    def __init__(self, credentials: Credentials, home: Origin | None, paths: dict[str, list[str]]) -> None:
        self._credentials, self._home, self._paths = credentials, home, paths

    async def call(
        self,
        name: str,
        operation: Operation,
        arguments: dict[str, Any],
        deps: Any,
        timeout: float | None,
        wait: Waiter,
    ) -> ActionOutput:
        """Call an operation. Raises `ActionError`, with no credential in it, if that fails."""
        if not operation.server:
            raise ActionError(
                f"{name} did not run: its document gives no full URL for the server. "
                "The application must give base_url."
            )
        added = self._additions(operation, deps)
        request = build_request(operation, arguments, added, self._paths[operation.method])
        reply = await _Exchange(added, _seconds(operation, timeout), wait).run(request)
        response = reply.response
        if response.is_success or response.status_code in (httpx.codes.NOT_MODIFIED, httpx.codes.SEE_OTHER):
            links = response.headers.get("link")  # Many APIs name the next page only there.
            note = links and added.secrets.mask(f"Link: {links}")
            return ActionOutput(name, result_of(reply, added.secrets), note=note)
        is_refused = response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
        raise error_for(
            reply, added.secrets, _NOT_HOME if is_refused and not self._is_home(operation) else ""
        )

    def identity(self, operation: Operation, deps: Any) -> str:
        """A digest of where this caller's request goes, and of all that the application adds to it."""
        added = self._additions(operation, deps)
        parts = [
            operation.server,
            operation.path,
            added.headers,
            added.query,
            added.cookies,
            added.fixed,
            added.auth,
        ]
        return sha256(canonical_text(parts).encode(errors="surrogatepass")).hexdigest()

    def _additions(self, operation: Operation, deps: Any) -> Additions:
        return self._credentials.for_request(operation, deps, is_home=self._is_home(operation))

    def _is_home(self, operation: Operation) -> bool:
        return server_origin(operation.server) == self._home

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class _Exchange:
    """One call's request and the redirects that follow it, under one deadline."""

    def __init__(self, added: Additions, seconds: float, wait: Waiter) -> None:
        self._added, self._seconds, self._wait = added, seconds, wait
        self._deadline = time.monotonic() + seconds

    async def run(self, request: httpx.Request) -> Reply:
        """The last reply. A redirect is followed only within the origin, as it carries the credentials."""
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._send(request)
            response = reply.response
            if response.next_request is None:
                return reply
            target = response.next_request.url
            if response.status_code in _SEE_ELSEWHERE and request.method not in ("GET", "HEAD"):
                return await self._after_write(reply, request, target)
            if not _is_same_server(request.url, target):
                raise error_for(reply, self._added.secrets, self._not_followed(target))
            request = self._redirected(request, target, request.method)
        raise ActionError(f"The API redirected the request more than {MAX_REDIRECTS} times.")

    async def _after_write(self, redirect: Reply, request: httpx.Request, target: httpx.URL) -> Reply:
        """Fetch the result that a write points to. A failure here must not pass for that of the write."""
        failure = self._not_followed(target)
        if _is_same_server(request.url, target):
            try:
                reply = await self.run(self._redirected(request, target, "GET"))
                if not reply.response.is_success:
                    failure = str(error_for(reply, self._added.secrets))
                elif redirect.response.status_code == httpx.codes.SEE_OTHER or _is_result(reply, request):
                    return reply
                else:
                    failure = self._added.secrets.mask(f"It leads to {target.path}, which shows no result.")
            except ActionError as error:
                failure = str(error)
        if redirect.response.status_code == httpx.codes.SEE_OTHER:  # It says that the write was done.
            return redirect
        raise OutcomeUnknown(f"The API answered with a redirect. {failure}")

    async def _send(self, request: httpx.Request) -> Reply:
        check_cancelled()
        arguments = request, self._added.auth, self._deadline
        before = request.headers.raw, request.url
        try:
            reply = await self._wait.either(partial(send, *arguments), partial(asend, *arguments))
        except (httpx.HTTPError, TimeoutError) as error:
            raise self._failure(error, request) from None
        except ActionError:
            raise
        except Exception as error:  # From an `httpx.Auth` or a faulty `Location`, perhaps after the write.
            log_without_text("A request to an API", error)
            raise OutcomeUnknown(f"The request failed with {type(error).__name__}.") from None
        if self._added.auth is not None:
            self._note_secrets(reply.response.request, *before)
        return reply

    def _note_secrets(self, sent: httpx.Request, headers: list[tuple[bytes, bytes]], url: httpx.URL) -> None:
        """Take whatever an `httpx.Auth` has added to a request for a secret."""
        for name, content in set(sent.headers.raw) - set(headers):
            self._added.secrets.add_header(name.decode().lower(), content.decode(errors="replace"))
        for _, value in set(sent.url.params.multi_items()) - set(url.params.multi_items()):
            self._added.secrets.add(value)

    def _failure(self, error: Exception, request: httpx.Request) -> ActionError:
        host = request.url.netloc.decode()
        if isinstance(error, httpx.LocalProtocolError):  # Its text quotes the header that it refuses.
            return ActionError("The request was not sent, as one of its headers is not valid HTTP.")
        detail = self._added.secrets.mask(f"{type(error).__name__}: {error}".removesuffix(": "))
        if isinstance(
            error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError
        ):
            return NotSent(f"The request was not sent: {host} cannot be reached ({detail}).")
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return OutcomeUnknown(f"The request to {host} timed out after {self._seconds:.3g} s.")
        return OutcomeUnknown(f"No complete reply came from {host} ({detail}).")

    def _redirected(self, request: httpx.Request, target: httpx.URL, method: str) -> httpx.Request:
        is_same = method == request.method
        dropped = (b"host",) if is_same else (b"host", b"content-type", b"content-length")
        headers = [(name, value) for name, value in request.headers.raw if name.lower() not in dropped]
        if missing := {name: key for name, key in self._added.query.items() if name not in target.params}:
            target = target.copy_merge_params(missing)
        return httpx.Request(method, target, headers=headers, content=request.content if is_same else None)

    def _not_followed(self, target: httpx.URL) -> str:
        return self._added.secrets.mask(f"A redirect to another server is not followed: {target}")


def _seconds(operation: Operation, timeout: float | None) -> float:
    """A read ends with the run. A write keeps its own time, so that its outcome can become known."""
    seconds = DEFAULT_TIMEOUT if timeout is None else timeout + _GRACE
    left = time_left()
    if operation.is_read_only and left is not None:
        return min(seconds, left + _GRACE)
    return seconds


def _is_result(reply: Reply, write: httpx.Request) -> bool:
    """Whether a 302 led to what a write made, and not to a sign-in page or another spelling of its URL."""
    is_elsewhere = reply.response.url.path.rstrip("/") != write.url.path.rstrip("/")
    return is_elsewhere and is_json(reply.response.headers.get("content-type", ""))


def _is_same_server(url: httpx.URL, target: httpx.URL) -> bool:
    is_upgrade = origin_of(url) == ("http", url.host, None) and origin_of(target) == ("https", url.host, None)
    return is_upgrade or origin_of(url) == origin_of(target)
