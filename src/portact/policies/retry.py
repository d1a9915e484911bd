"""The `retries` and `retry_on` options: trying a failed call again."""

from __future__ import annotations

from portact.calls.call import Call, Proceed
from portact.calls.exceptions import members
from portact.calls.output import ActionOutput
from portact.calls.spec import ActionSpec
from portact.concurrency.retrying import retrying
from portact.errors import ActionError, DefinitionError
from portact.policies.option_functions import option_value


class Retry:
    """Tries again after a time-out or an unexpected exception, or after those that `retry_on` names."""

    def __init__(self, action: ActionSpec) -> None:
        self._retry_on = retry_on = option_value(action, "retry_on")
        if isinstance(retry_on, type | tuple):
            classes = retry_on if isinstance(retry_on, tuple) else (retry_on,)
            is_valid = all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes)
        else:
            is_valid = retry_on is None or callable(retry_on)
        if not is_valid:
            raise DefinitionError(
                f"retry_on is {retry_on!r}. Give an exception class, a tuple, or a predicate."
            )

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        return await retrying(proceed, call.action.retries, call.wait, self._is_worth_retrying)

    def _is_worth_retrying(self, outcome: ActionOutput | BaseException) -> bool:
        if not isinstance(outcome, ActionOutput) or (error := outcome.error) is None:
            return False
        if isinstance(error, BaseExceptionGroup) and self._retry_on is not None and self._matches(error):
            return True
        return any(map(self._matches, members(error)))

    def _matches(self, error: BaseException) -> bool:
        if self._retry_on is None:
            return not isinstance(error, ActionError) or error.is_transient
        if isinstance(self._retry_on, type | tuple):
            return isinstance(error, self._retry_on)
        return bool(self._retry_on(error))
