"""What the user's own provider makes of the actions' definitions. No action is called."""

from __future__ import annotations

import re

from portact import LLM, BaseAction
from portact.errors import ModelError
from portact_cli.check.report import ModelTrial, Report
from portact_cli.check.targets import PROBE

MAX_REQUESTS = 50

_PROMPT = "Call no tool. Reply with only the word OK."
_MAX_TOKENS = 256  # With much less, some providers refuse the request of a model that reasons.
_REFUSALS = (400, 413, 422)
# How providers point at a tool: "tools[3]", "tools.3", or Gemini's "tools[0].function_declarations[3]".
_TOOL = re.compile(r"tools[\[.](\d{1,6})")
_DECLARATION = re.compile(r"function_declarations\[(\d{1,6})")


def check_model(llm: LLM, actions: list[BaseAction], report: Report) -> None:
    """Send the definitions to `llm`, and report each that it refuses. If none, that is one request."""
    trial = report.model = ModelTrial(llm.model)
    try:
        _Search(llm, report, trial).judge_toolkit(actions)
    except ModelError as error:
        trial.error = str(error)


class _Search:
    """Finds the actions that a model refuses. One is blamed only when it was refused alone."""

    def __init__(self, llm: LLM, report: Report, trial: ModelTrial) -> None:
        self._llm, self._report, self._trial = llm, report, trial
        self._refusals: dict[tuple[str, ...], str | None] = {}

    def judge_toolkit(self, actions: list[BaseAction]) -> None:
        """Report the actions that are refused, and then whether the others are refused together."""
        if self._refusal(actions) is not None and (reason := self._refusal([PROBE])) is not None:
            raise ModelError(f"It refuses even a plain tool, so no action is at fault: {reason}")
        accepted = self._accepted(actions)
        self._trial.accepted = len(accepted)
        if (reason := self._refusal(accepted)) is not None:
            self._report.refused[self._trial.target] = reason

    def _accepted(self, actions: list[BaseAction]) -> list[BaseAction]:
        """Those of `actions` that the model takes. If its words point at none, the set is halved."""
        reason = self._refusal(actions)
        if reason is None:
            return actions
        if len(actions) == 1:
            self._report.entry(actions[0].name).refuse(self._trial.target, reason)
            return []
        suspect = _pointed_at(reason, actions)
        if suspect is not None and not self._accepted([suspect]):
            return self._accepted([action for action in actions if action is not suspect])
        half = len(actions) // 2
        return self._accepted(actions[:half]) + self._accepted(actions[half:])

    def _refusal(self, actions: list[BaseAction]) -> str | None:
        """The provider's words if it refuses a request with these tools. No set is sent twice."""
        names = tuple(action.name for action in actions)
        if names and names not in self._refusals:
            self._refusals[names] = self._send(actions)
        return self._refusals.get(names)

    def _send(self, actions: list[BaseAction]) -> str | None:
        if self._trial.requests == MAX_REQUESTS:
            raise ModelError("That is the limit. Mend what was found, or check a part of the toolkit.")
        self._trial.requests += 1
        try:
            self._llm.complete(_PROMPT, tools=actions, max_tokens=_MAX_TOKENS)
        except ModelError as error:
            if error.status_code not in _REFUSALS:  # A wrong key or an outage says nothing about a tool.
                raise
            return str(error).removeprefix(f"{self._llm.model}: ")
        return None


def _pointed_at(reason: str, actions: list[BaseAction]) -> BaseAction | None:
    """The action that a provider's message gives by its position, or else by its name."""
    found = _DECLARATION.search(reason) or _TOOL.search(reason)
    if found and int(found[1]) < len(actions):
        return actions[int(found[1])]
    words = set(re.findall(r"\w+", reason))
    named = [action for action in actions if action.tool_name in words]
    return max(named, key=lambda action: len(action.tool_name), default=None)
