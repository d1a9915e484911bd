"""Building an action's list of policies from its options."""

from __future__ import annotations

from collections.abc import Iterator

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Policy
from portact.calls.spec import ActionSpec
from portact.concurrency.job import is_async
from portact.errors import DefinitionError
from portact.policies.approval import Approval
from portact.policies.cache import Cache
from portact.policies.concurrency import Concurrency
from portact.policies.grounded import Grounded, grounded_names
from portact.policies.idempotency import Idempotency
from portact.policies.namespace import KeyNamespace
from portact.policies.rate_limit import RateLimit
from portact.policies.retry import Retry
from portact.policies.timeout import Timeout


def build_policies(action: ActionSpec, parameters: Parameters) -> Iterator[Policy]:
    """The policies that the action's options ask for, outermost first.

    In this order a cached result does not count against the rate limit, each retry does, and no time-out
    runs while a call waits for its turn.
    """
    if not isinstance(action.policies, list | tuple) or not all(map(is_async, action.policies)):
        raise DefinitionError("policies is a list of async functions: async def policy(call, proceed).")
    namespace = KeyNamespace(action)
    if names := grounded_names(action):
        yield Grounded(names, parameters)
    if action.requires_approval:
        yield Approval(action, parameters)
    yield from action.policies
    if action.idempotency_key is not None:
        yield Idempotency(namespace, action, parameters)
    if action.cache_ttl:
        yield Cache(namespace, action, action.cache_ttl)
    if action.retries:
        yield Retry(action)
    if action.max_concurrency:
        yield Concurrency(namespace, action.max_concurrency)
    if action.rate_limit is not None:
        yield RateLimit(namespace, action.rate_limit)
    if action.timeout:
        yield Timeout(action.timeout)
