"""The policies that an action's options ask for, outermost first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from portact.core.call import Policy
from portact.core.job import is_async
from portact.errors import DefinitionError
from portact.policies.approval import Approval
from portact.policies.cache import Cache
from portact.policies.concurrency import Concurrency
from portact.policies.idempotency import Idempotency
from portact.policies.keys import Home
from portact.policies.rate_limit import RateLimit
from portact.policies.retry import Retry
from portact.policies.timeout import timeout

if TYPE_CHECKING:
    from portact.core.action import BaseAction
    from portact.core.definition import Definition


def policies_of(action: BaseAction, definition: Definition) -> tuple[Policy, ...]:
    return tuple(_in_order(action, definition, Home(action)))


def _in_order(action: BaseAction, definition: Definition, home: Home) -> Iterator[Policy]:
    """A cached result costs no permit, each retry costs one, and no time-out runs while a call waits."""
    if action.requires_approval:
        yield Approval(action, definition.parameters)
    yield from _own(action.policies)
    if definition.idempotency_key is not None:
        yield Idempotency(home, definition.idempotency_key, action.execute)
    if action.cache_ttl:
        yield Cache(home, action, action.cache_ttl)
    if action.retries:
        yield Retry(action)
    if action.max_concurrency:
        yield Concurrency(home, action.max_concurrency)
    if action.rate_limit:
        yield RateLimit(home, action.rate_limit)
    if action.timeout:
        yield timeout


def _own(policies: Sequence[Policy]) -> Sequence[Policy]:
    if not isinstance(policies, list | tuple) or not all(map(is_async, policies)):
        raise DefinitionError("policies is a list of async functions: async def policy(call, proceed).")
    return policies
