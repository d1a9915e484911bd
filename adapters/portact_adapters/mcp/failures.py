"""Telling whether an MCP call that got no result may have taken effect.

The SDK reports a gateway's error page, a cut reply and the server's own refusal all as `MCPError`. So a call
counts as not done only where something proves it, and every other failure has an unknown outcome.
"""

from __future__ import annotations

import json
from contextvars import ContextVar
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import httpx2
from mcp import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError, types
from mcp.shared.dispatcher import ProgressFnT

from portact import ActionError, BaseAction, OutcomeUnknown

# The protocol's codes for a request that the server refused before it ran the tool.
_REFUSAL_CODES = (
    types.INVALID_PARAMS,
    types.METHOD_NOT_FOUND,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.URL_ELICITATION_REQUIRED,
)
_RESERVED_CODES = range(-32768, -31999)  # JSON-RPC's own. Any other but 0 is an application's refusal.
# Gateways send 408, 460 and 499 when they give up on a request that they have passed on.
_REFUSAL_STATUSES = {307, 308, *range(400, 500)} - {408, 460, 499}
_CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
# The SDK's message once the transport has ended. One failed HTTP request has the same class, and other words.
_TRANSPORT_CLOSED = "Connection closed"


class NotSent(Exception):
    """A call did not reach the tool. The message says why, as a clause that a model can read."""


class Unreachable(NotSent):
    """A call was not sent, as there is no session just now. A later try may work."""


class SessionLost(Exception):
    """A session is over, and certainly did not run the call. So the call may go to a new session."""


@dataclass
class Delivery:
    """What the connection has seen of one call on its way to the server.

    Attributes:
        error_status: The HTTP status of the reply, if it is known and is no success.
        has_begun: The server has answered a request of the call. Some calls take several, and work in each.
        on_progress: Takes the server's progress notifications. Without it, none is asked for.
    """

    error_status: int | None = None
    on_progress: ProgressFnT | None = None
    has_begun: bool = False


current_delivery: ContextVar[Delivery | None] = ContextVar("portact_mcp_delivery", default=None)
"""The call that is being sent. The SDK makes each HTTP request in its caller's context."""


async def note_status(response: httpx2.Response) -> None:
    """An httpx response hook that keeps the status of a tool call's reply, which the SDK does not report."""
    delivery = current_delivery.get()
    if delivery is None or response.request.method != "POST":
        return
    if response.is_success and delivery.error_status is None:
        return
    if json.loads(await response.request.aread()).get("method") == "tools/call":
        delivery.error_status = None if response.is_success else response.status_code


async def note_answer(message: Any, call_next: Any) -> Any:
    """A middleware of the SDK's client that notes when a server has begun on a call."""
    result = await call_next(message)
    if message.method == "tools/call" and (delivery := current_delivery.get()) is not None:
        delivery.has_begun = True
    return result


def failure_for(action: BaseAction, error: Exception, delivery: Delivery, timeout: float | None) -> Exception:
    """The exception that tells the core how a call ended, for the `error` that the SDK raised."""
    no_answer = f"{action.name} got no valid answer from its MCP server"
    if isinstance(error, TimeoutError) and timeout:
        return _unknown(action, TimeoutError(f"{action.name} timed out after {timeout:g} s."))
    if delivery.has_begun:  # That a later request was refused says nothing of the earlier ones.
        return _unknown(action, ConnectionError(f"{no_answer} ({describe_error(error)})."))
    if isinstance(error, Unreachable):
        return _unreachable(action, f"{action.name} did not run: {error}.")
    if isinstance(error, NotSent):
        return ActionError(f"{action.name} did not run: {error}.")
    if _could_not_connect(error):
        return _unreachable(action, f"{no_answer}, which cannot be reached. It did not run.")
    if not isinstance(error, MCPError) or isinstance(error, ConnectionClosedError | RequestTimeoutError):
        return _unknown(action, ConnectionError(f"{no_answer} ({describe_error(error)})."))
    status = delivery.error_status
    if status is None:
        return ActionError(error.message) if _is_refusal(error) else OutcomeUnknown(error.message)
    if status in _REFUSAL_STATUSES:
        return ActionError(error.message if _is_refusal(error) else f"{error.message} (HTTP {status}).")
    return OutcomeUnknown(f"{no_answer} (HTTP {status}: {describe_error(error)}).")


def ends_session(error: Exception) -> bool:
    """Whether `error` shows that no further request of its session can work."""
    if isinstance(error, ConnectionClosedError):
        return error.message == _TRANSPORT_CLOSED
    return isinstance(error, SessionNotFoundError)


def may_be_stale_session(error: MCPError, delivery: Delivery) -> bool:
    """Whether a call was refused in a way that a restarted server may refuse every request.

    Many servers answer an unknown session with 400, where the specification says 404. A server may also
    come back with another version of the protocol.
    """
    if delivery.has_begun:
        return False
    if delivery.error_status is None:
        return error.code == types.UNSUPPORTED_PROTOCOL_VERSION
    return delivery.error_status == HTTPStatus.BAD_REQUEST and error.code != types.INVALID_PARAMS


def describe_error(error: BaseException) -> str:
    """The first line of an error's message. The SDK's task groups wrap every error, often twice."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # Its message quotes the URL, which may hold a key.
        return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    return (str(error).partition("\n")[0] or type(error).__name__).rstrip(".")


def _could_not_connect(error: Exception) -> bool:
    # A GET that cannot connect proves nothing: with it the SDK resumes a reply that broke off.
    cause = error.__cause__
    return isinstance(cause, _CONNECT_ERRORS) and cause.request.method == "POST"


def _is_refusal(error: MCPError) -> bool:
    if error.code in _REFUSAL_CODES:
        return True
    return error.code != 0 and error.code not in _RESERVED_CODES


def _is_repeatable(action: BaseAction) -> bool:
    return action.read_only or action.idempotent


def _unreachable(action: BaseAction, message: str) -> Exception:
    """A call that was not done. A tool that may be retried raises a class that `retry_on` can name."""
    return ConnectionRefusedError(message) if _is_repeatable(action) else ActionError(message)


def _unknown(action: BaseAction, error: Exception) -> Exception:
    """A tool that may be retried raises `error` itself, so that `retry_on` can name its class."""
    return error if _is_repeatable(action) else OutcomeUnknown(str(error))
