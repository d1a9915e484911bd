"""Telling from an exception whether a side effect may have happened.

HTTP libraries and SDKs share no exception classes, so these are recognised by their names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from portact.errors import OutcomeUnknown, causes_of

# The request was never sent: there was no connection to send it on.
_NEVER_SENT = frozenset(
    {"ConnectionRefusedError", "gaierror", "SSLCertVerificationError"}  # The standard library.
    | {"ConnectError", "ConnectTimeout", "PoolTimeout"}  # httpx and requests.
    | {"NewConnectionError", "ConnectTimeoutError"}  # urllib3 and botocore.
    | {"ClientConnectorError", "ConnectionTimeoutError", "EndpointConnectionError"}  # aiohttp and botocore.
)
# The request may have been sent, and no readable reply came.
_NO_REPLY = re.compile(
    "Timeout|TimedOut|DeadlineExceeded|Connection|Disconnect|BrokenPipe|EOFError"
    "|NetworkError|ProtocolError|IncompleteRead|BadStatusLine|ChunkedEncoding|ClientPayloadError|ClientOSError"
    "|JSONDecodeError|DecodingError|ContentTypeError|ResponseValidationError"
)
# What a client raises both when it cannot connect and when it loses the connection.
_GENERAL = re.compile("ConnectionError$|^APITimeoutError$|^TimeoutError$")
_NO_REPLY_GRPC = ("DEADLINE_EXCEEDED", "UNAVAILABLE", "INTERNAL", "UNKNOWN", "CANCELLED", "DATA_LOSS")
_NOT_IMPLEMENTED = 501


def may_have_taken_effect(error: BaseException) -> bool:
    """Whether `error` leaves open if the side effect happened.

    That is so for `OutcomeUnknown`, a time-out, a lost connection, an unreadable reply and a server's
    error, also as the cause of another exception. A connection that could not be opened is none of these.
    """
    if isinstance(error, OutcomeUnknown):
        return True
    if isinstance(error, BaseExceptionGroup):
        return any(map(may_have_taken_effect, error.exceptions))
    causes = list(causes_of(error))
    # A library wraps its own errors, so "connection failed" may stand around "connection refused". An error
    # of the author's may be raised while an earlier try is handled, so each try is judged by itself.
    return any(_try_lacks_reply(errors) for errors in _by_try(causes))


def _by_try(causes: list[BaseException]) -> Iterator[list[BaseException]]:
    """Split a chain of exceptions where a failure to connect follows an earlier try."""
    errors: list[BaseException] = []
    for cause in causes:
        if errors and _was_never_sent(errors[-1]) and not _is_low_level(cause):
            yield errors
            errors = []
        errors.append(cause)
    yield errors


def _try_lacks_reply(errors: list[BaseException]) -> bool:
    for position, error in enumerate(errors):
        if isinstance(error, OutcomeUnknown):
            return True
        if _was_never_sent(error):
            return False
        if _lacks_reply(error) and not _wraps_unsent(error, errors[position + 1 :]):
            return True
    return False


def _was_never_sent(error: BaseException) -> bool:
    return any(cls.__name__ in _NEVER_SENT for cls in type(error).__mro__)


def _lacks_reply(error: BaseException) -> bool:
    if (status := _http_status(error)) is not None and status >= 500:
        return status != _NOT_IMPLEMENTED
    names = [cls.__name__ for cls in type(error).__mro__]
    if "RpcError" in names and callable(code := getattr(error, "code", None)):
        return code().name in _NO_REPLY_GRPC
    return any(_NO_REPLY.search(name) for name in names)


def _wraps_unsent(error: BaseException, behind: list[BaseException]) -> bool:
    """Whether `error` is only a general word, such as `APIConnectionError`, for a failure to connect."""
    return bool(_GENERAL.search(type(error).__name__)) and any(map(_was_never_sent, behind))


def _is_low_level(error: BaseException) -> bool:
    """Whether `error` is of the kind that stands behind a failure to connect, and so no earlier try's."""
    is_socket_error = type(error) in (OSError, TimeoutError) or _was_never_sent(error)
    return is_socket_error or not _lacks_reply(error)


def _http_status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        if isinstance(holder, dict):  # botocore
            return _as_status(holder.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        for name in ("status_code", "http_status", "status"):
            if (status := _as_status(getattr(holder, name, None))) is not None:
                return status
    return None


def _as_status(value: object) -> int | None:
    return value if isinstance(value, int) and 100 <= value < 600 else None
