"""The client of a served call: it asks its user for approval by elicitation, and is told of progress."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from portact.adapter import Origin
from portact.adapter.values import printable, render
from portact_adapters.mcp.progress import ProgressSender

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

# With nothing to fill in, the client's own Accept and Decline are the answer.
_EMPTY_FORM = {"type": "object", "properties": {}}


class ApprovalAsked(Exception):
    """Pauses a call for approval, before anything has run. Its message is the question."""


class ClientOrigin(Origin):
    """The MCP request that a served call comes from."""

    rounds_numbers = True
    has_progress = _is_cancelled = False
    _sender: ProgressSender | None = None

    def __init__(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams, deps: Any
    ) -> None:
        super().__init__(deps)
        self._ctx, self._params = ctx, params
        self._answer: object = None
        self._loop = asyncio.get_running_loop()

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        """Send the client a progress notification, if it asked for them. Any thread may call this."""
        self.has_progress = True
        with suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(self._send_progress, message, done, total)

    async def finish_progress(self) -> None:
        """Send the reports that still wait. A client ignores any that come after the result."""
        await asyncio.sleep(0)  # The loop first takes the reports that `on_progress` has handed it.
        if self._sender is not None:
            await self._sender.flush()

    def stop_progress(self) -> None:
        """Send nothing more, as the client has cancelled the call. A sync action may go on reporting."""
        self._is_cancelled = True
        if self._sender is not None:
            self._sender.stop()

    def _send_progress(self, message: str, done: float | None, total: float | None) -> None:
        if self._is_cancelled:
            return
        self._sender = self._sender or ProgressSender(self._ctx.session)
        self._sender.send(message, done, total)

    @property
    def answers_by_calling_again(self) -> bool:
        """Whether the client repeats the call with its answer, as it does in the current protocol."""
        return self._ctx.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def can_ask(self) -> bool:
        """Whether the client can show its user a form."""
        session = self._ctx.session
        modes = session.client_capabilities.elicitation if session.client_capabilities else None
        shows_forms = modes is not None and (modes.form is not None or modes.url is None)
        return shows_forms and (self.answers_by_calling_again or session.can_send_request)

    def ask(self, request: ApprovalRequest) -> bool:
        """Whether the user accepted the call. Raises `ApprovalAsked` while there is no answer."""
        answer = self._answer or (self._params.input_responses or {}).get(self._key())
        if answer is None:
            raise ApprovalAsked(printable(f"Run {request.action} with {render(request.arguments)}?"))
        return isinstance(answer, types.ElicitResult) and answer.action == "accept"

    def input_required(self, asked: ApprovalAsked) -> types.InputRequiredResult:
        """The result that puts the question to a client of the current protocol."""
        form = types.ElicitRequestFormParams(message=str(asked), requested_schema=_EMPTY_FORM)
        return types.InputRequiredResult(input_requests={self._key(): types.ElicitRequest(params=form)})

    async def elicit(self, asked: ApprovalAsked) -> None:
        """Put the question to a client of an older protocol, and keep its answer."""
        try:
            self._answer = await self._ctx.session.elicit_form(str(asked), _EMPTY_FORM, self._ctx.request_id)
        except MCPError:
            self._answer = types.ElicitResult(action="cancel")

    def _key(self) -> str:
        """The question's id. It is a hash of the call, so an answer holds for no other call."""
        whole_call = json.dumps([self._params.name, self._params.arguments or {}], sort_keys=True)
        return f"approve-{sha256(whole_call.encode()).hexdigest()[:32]}"
