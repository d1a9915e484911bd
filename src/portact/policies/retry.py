"""`retries` and `retry_on`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from portact.core.call import Call, Proceed, Raised
from portact.core.options import unbound
from portact.core.output import ActionOutput
from portact.core.retrying import retrying
from portact.errors import ActionError, DefinitionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction


class Retry:
    def __init__(self, action: BaseAction) -> None:
        self._on = on = unbound(action, "retry_on")
        classes = on if isinstance(on, tuple) else [on] if isinstance(on, type) else None
        if classes is None:
            valid = on is None or callable(on)
        else:
            valid = all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes)
        if not valid:
            raise DefinitionError(f"retry_on is {on!r}. Give an exception class, a tuple, or a predicate.")

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        return await retrying(proceed, call.action.retries, call._wait, self._is_worth_it)

    def _is_worth_it(self, outcome: object) -> bool:
        if not isinstance(outcome, Raised):
            return False
        if self._on is None:
            return not isinstance(outcome.error, ActionError)
        if isinstance(self._on, type | tuple):
            return isinstance(outcome.error, self._on)
        return bool(self._on(outcome.error))
