"""What each framework and each provider makes of the actions. No action is called."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from portact import BaseAction, DefinitionError, Toolkit
from portact.frameworks import GROUP, find_adapter
from portact.schema.providers import _PROFILES
from portact.testing import Harness, ScriptedModel, say
from portact_cli.check.losses import losses
from portact_cli.check.report import Report

Sent = dict[str, dict[str, Any]]
"""Each tool's definition, by name."""


def frameworks(asked: Sequence[str] | None) -> list[str]:
    """The frameworks to check: those asked for, or every registered adapter except "openai"."""
    known = sorted({entry.name for entry in entry_points(group=GROUP)} - {"openai"})
    if unknown := [name for name in asked or () if name not in (*known, "none")]:
        raise DefinitionError(f"There is no framework {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return [name for name in known if not asked or name in asked]


def check_framework(name: str, actions: list[BaseAction], report: Report) -> None:
    """Report what a framework loses or refuses, by running its real agent on a scripted model."""
    try:
        with redirect_stdout(sys.stderr), ScriptedModel([say("Done.")]) as model:
            find_adapter(name).tool(PROBE)
            harnesses = find_adapter(name).harnesses()
            for harness in harnesses:
                _sent_by(harness, model, [PROBE])  # A failure here is not the fault of the user's actions.
                _compare(name, partial(_sent_by, harness, model), actions, report)
            if not harnesses:
                _compare(name, partial(_exported_to, name), actions, report)
    except ImportError:
        report.skipped[name] = "not installed"
    except Exception as error:
        report.skipped[name] = f"{type(error).__name__}: {error}"
    else:
        report.frameworks.append(name)


def check_providers(actions: list[BaseAction], report: Report) -> None:
    """Report what each provider loses or refuses, with and without strict mode."""
    for provider, profile in _PROFILES.items():
        for strict in (False, True) if profile.strict else (False,):
            target = f"{provider} (strict)" if strict else provider
            _compare(target, partial(_offered_to, provider, strict), actions, report)
            report.providers.append(target)


def _compare(
    target: str, send: Callable[[list[BaseAction]], Sent], actions: list[BaseAction], report: Report
) -> bool:
    """Report a target's losses, and return whether it took every action. A refused set is bisected."""
    try:
        sent = send(actions)
    except Exception as error:
        if len(actions) == 1:
            report.entry(actions[0].name).refuse(target, str(error) or type(error).__name__)
            return False
        half = len(actions) // 2
        taken = [_compare(target, send, part, report) for part in (actions[:half], actions[half:])]
        if all(taken):
            report.refused.setdefault(target, str(error))
        return False
    for action in actions:
        if action.tool_name in sent:
            report.entry(action.name).lose(
                target, losses(action, sent[action.tool_name].get("parameters", {}))
            )
    return True


def _sent_by(harness: Harness, model: ScriptedModel, actions: list[BaseAction]) -> Sent:
    model.play([say("Done.")])
    harness.ask(harness.agent(actions, model.endpoint), "Say that you are done.")
    return model.requests[0].tools


def _exported_to(framework: str, actions: list[BaseAction]) -> Sent:
    Toolkit(actions).as_tools(framework)
    return {}


def _offered_to(provider: str, strict: bool, actions: list[BaseAction]) -> Sent:
    tools = Toolkit(actions).as_openai_tools(provider=provider, strict=strict)
    return {tool["function"]["name"]: tool["function"] for tool in tools}


class _Probe(BaseAction):
    """Repeat a text."""

    name = "probe"

    def execute(self, text: str) -> str:
        return text


PROBE = _Probe()
