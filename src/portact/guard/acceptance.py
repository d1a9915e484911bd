"""The `required_tools`, `output_type` and `accept` options: the user's own conditions on an answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.attempt import build_result
from portact.guard.driver import Outcome
from portact.run.run import Run
from portact.schema.names import tool_name
from portact.tools.action import BaseAction
from portact.types.results import Attempt, RunResult


class Acceptance:
    """Rejects an answer that lacks the required tools, does not fit `output_type`, or `accept` says no to."""

    def __init__(
        self,
        required: Iterable[str | BaseAction] = (),
        accept: Callable[[RunResult], Any] | None = None,
        output_type: Any = None,
    ) -> None:
        tools = [required] if isinstance(required, str | BaseAction) else required or ()
        self._required = [str(getattr(tool, "name", getattr(tool, "__name__", tool))) for tool in tools]
        if accept is not None and not callable(accept):
            raise DefinitionError(f"accept is {accept!r}. Give a function of the RunResult.")
        self._accept = accept
        self._validator = None if output_type is None else _validator_for(output_type)

    def __call__(self, run: Run, outcome: Outcome, wait: Waiter) -> Job[Outcome] | None:
        succeeded = {call.name for call in run.tool_calls if call.status == "ok"}
        missing = [name for name in self._required if not succeeded & {name, tool_name(name)}]
        if missing:
            run.stop("rejected", f"the answer came with no successful call of {', '.join(missing)}")
            return None
        if self._accept is None and self._validator is None:
            return None
        return wait.job(partial(self._judge, run, outcome, wait))

    async def _judge(self, run: Run, outcome: Outcome, wait: Waiter) -> Outcome:
        is_accepted = True
        try:
            if self._validator is not None:
                typed = await wait.call(_validated, self._validator, outcome.output)
                outcome = Outcome(typed, outcome.native)
            if self._accept is not None:
                is_accepted = await wait.call(
                    self._accept, build_result(run, [Attempt(agent="agent")], outcome)
                )
        except Exception as error:
            run.refuse("rejected", error)
        if not is_accepted:
            run.refuse("rejected", "accept said no to the answer")
        return outcome


def _validator_for(output_type: Any) -> TypeAdapter[Any]:
    try:
        validator: TypeAdapter[Any] = TypeAdapter(output_type)
        validator.rebuild(raise_errors=True)
    except (PydanticUserError, NameError, SyntaxError, TypeError):
        raise DefinitionError(
            f"output_type is {output_type!r:.80}. Give a type that Pydantic can validate, such as a model."
        ) from None
    return validator


def _validated(validator: TypeAdapter[Any], answer: Any) -> Any:
    """The answer as a value of the type. Text that is no such value is read as JSON."""
    try:
        return validator.validate_python(answer, from_attributes=True)
    except ValidationError:
        if not isinstance(answer, str):
            raise
    return validator.validate_json(answer)
