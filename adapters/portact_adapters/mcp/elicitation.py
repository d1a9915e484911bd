"""Approval through elicitation: the client asks its user, in the way of its protocol version."""

from __future__ import annotations

import json
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from portact.calls.origin import Origin
from portact.text.printable import printable
from portact.text.rendering import render

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

# With nothing to fill in, the client's own Accept and Decline are the answer.
_EMPTY_FORM = {"type": "object", "properties": {}}


class ApprovalAsked(Exception):
    """Leaves the call path before anything has run. Its message is the question."""


class ClientOrigin(Origin):
    def __init__(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams, deps: Any
    ) -> None:
        super().__init__(deps)
        self._ctx, self._params = ctx, params
        self._answer: object = None

    @property
    def answers_by_calling_again(self) -> bool:
        return self._ctx.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def can_ask(self) -> bool:
        session = self._ctx.session
        modes = session.client_capabilities.elicitation if session.client_capabilities else None
        shows_forms = modes is not None and (modes.form is not None or modes.url is None)
        return shows_forms and (self.answers_by_calling_again or session.can_send_request)

    def ask(self, request: ApprovalRequest) -> bool:
        answer = self._answer or (self._params.input_responses or {}).get(self._key())
        if answer is None:
            raise ApprovalAsked(printable(f"Run {request.action} with {render(request.arguments)}?"))
        return isinstance(answer, types.ElicitResult) and answer.action == "accept"

    def input_required(self, asked: ApprovalAsked) -> types.InputRequiredResult:
        form = types.ElicitRequestFormParams(message=str(asked), requested_schema=_EMPTY_FORM)
        return types.InputRequiredResult(input_requests={self._key(): types.ElicitRequest(params=form)})

    async def elicit(self, asked: ApprovalAsked) -> None:
        try:
            self._answer = await self._ctx.session.elicit_form(str(asked), _EMPTY_FORM, self._ctx.request_id)
        except MCPError:
            self._answer = types.ElicitResult(action="cancel")

    def _key(self) -> str:
        """An answer holds only for the call that it was asked about, and the server keeps no state."""
        whole_call = json.dumps([self._params.name, self._params.arguments or {}], sort_keys=True)
        return f"approve-{sha256(whole_call.encode()).hexdigest()[:32]}"
