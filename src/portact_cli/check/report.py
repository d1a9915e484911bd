"""The findings of `portact check`, and how they are printed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from portact import BaseAction
from portact.calls.spec import parameters_of
from portact.schema.walk import Document
from portact.text.rendering import render
from portact_cli.display import plain

_OF_AN_ACTION = re.compile(r"""Action (['"])(?P<name>.*?)\1: (?P<fault>.*)""")
_CHARACTERS_PER_TOKEN = 4.6  # The median for published tools, as compact JSON in cl100k_base.
_COLOURS = {"fault": "red", "warning": "yellow", "refused": "magenta", "loses": "cyan"}


@dataclass
class Entry:
    """The findings for one action. `refused` has each target's reason, and `loses` its losses."""

    name: str
    tokens: int | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    loses: dict[str, list[str]] = field(default_factory=dict)

    def refuse(self, target: str, reason: str) -> None:
        """Record that a framework or provider refuses the action."""
        named = _OF_AN_ACTION.search(reason)
        self.refused[target] = named["fault"] if named else reason

    def lose(self, target: str, losses: list[str]) -> None:
        """Record what a framework or provider loses of the action's schema."""
        if losses:
            self.loses[target] = list(dict.fromkeys([*self.loses.get(target, ()), *losses]))


@dataclass
class ModelTrial:
    """What came of sending the definitions to the user's own model.

    Attributes:
        accepted: How many actions were in a request that it took.
        error: Why the trial ended before every action was judged.
    """

    name: str
    requests: int = 0
    accepted: int = 0
    error: str | None = None

    @property
    def target(self) -> str:
        """The key of its refusals. A model may have the name of a profile."""
        return f"model:{self.name}"


@dataclass
class Report:
    """All findings. `faults`, `warnings` and `refused` are those of the toolkit as a whole."""

    actions: list[Entry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    frameworks: list[str] = field(default_factory=list)
    providers: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    model: ModelTrial | None = None

    def __post_init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    @classmethod
    def of(cls, actions: list[BaseAction], faults: list[str]) -> Report:
        """A new report, with the faults found on import, and each action's warnings and tokens."""
        report = cls(warnings=[] if actions or faults else ["The toolkit has no actions."])
        for action in actions:
            entry = report.entry(action.name)
            entry.tokens = round(len(render(action.as_openai_tool())) / _CHARACTERS_PER_TOKEN)
            entry.warnings += _warnings(action)
        for fault in faults:
            if named := _OF_AN_ACTION.fullmatch(fault):
                report.entry(named["name"]).faults.append(named["fault"])
            else:
                report.faults.append(fault)
        return report

    @property
    def tokens(self) -> int:
        """The estimated tokens of all the tool definitions."""
        return sum(entry.tokens or 0 for entry in self.actions)

    @property
    def model_failed(self) -> bool:
        """Whether the user's own model refused something, or could not be asked."""
        if self.model is None:
            return False
        refusals = [self.refused, *(entry.refused for entry in self.actions)]
        return self.model.error is not None or any(self.model.target in each for each in refusals)

    def entry(self, name: str) -> Entry:
        """The entry for an action, which is added if it is new."""
        if name not in self._entries:
            self._entries[name] = Entry(name)
            self.actions.append(self._entries[name])
        return self._entries[name]

    def count(self, kind: str) -> int:
        """The number of `"faults"` or `"warnings"` in the whole report."""
        return sum(len(getattr(part, kind)) for part in (self, *self.actions))


def _warnings(action: BaseAction) -> Iterator[str]:
    if not action.description.strip():
        yield "It has no description. Write a docstring, as a model chooses tools by it."
    schema = parameters_of(action).exported()
    document = Document(schema)
    bare = [
        repr(name)
        for name, node in schema["properties"].items()
        if not any(each.get("description") for each in document.applicable_schemas(node))
    ]
    if bare:
        yield f"No description for the parameter{'s' * (len(bare) > 1)} {', '.join(bare)}."
    if action.tool_name != action.name:
        yield f"Models see it as {action.tool_name}, since not every provider takes its name."


def print_report(console: Console, report: Report) -> None:
    """Print each action's findings, then the toolkit's, then a summary."""
    for entry in report.actions:
        cost = plain("" if entry.tokens is None else f"  about {entry.tokens:,} tokens", "not bold dim")
        console.print(plain(entry.name, "bold red" if entry.faults else "bold") + cost)
        _print_findings(console, report, entry, entry.loses)
    if report.faults or report.warnings or report.refused:
        console.print("The toolkit", style="bold")
        _print_findings(console, report, report, {})
    console.print()
    if report.providers:
        console.print(plain(f"Frameworks: {', '.join(report.frameworks) or 'none'}.", "dim"))
        providers = ", ".join(target for target in report.providers if " " not in target)
        console.print(plain(f"Providers: {providers}.", "dim"))
    for name, reason in report.skipped.items():
        console.print(plain(f"Skipped {name}: {reason}.", "dim"))
    if report.model is not None:
        console.print(plain(_describe_trial(report, report.model), "red" if report.model_failed else "green"))
    has_failed = report.count("faults") or report.model_failed
    console.print(plain(_summary(report), "bold red" if has_failed else "bold green"))


def _summary(report: Report) -> str:
    counts = {
        "action": len(report.actions),
        "fault": report.count("faults"),
        "warning": report.count("warnings"),
    }
    sentences = []
    if report.model is not None and report.model_failed:
        sentences.append(f"The check with {report.model.name} failed.")
        if not counts["fault"]:  # "0 faults" would read as a pass.
            del counts["fault"]
    sentences.append(
        ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()) + "."
    )
    if report.tokens:
        sentences.append(f"About {report.tokens:,} tokens in each request.")
    return " ".join(sentences)


def _describe_trial(report: Report, trial: ModelTrial) -> str:
    requests = f"{trial.requests} request{'s' * (trial.requests != 1)}"
    if trial.error is not None:
        return f"{trial.name} was not checked in full, after {requests}. {trial.error}"
    sent = sum(not entry.faults for entry in report.actions)
    together = ", but not all together" if trial.target in report.refused else ""
    return f"{trial.name} accepted {trial.accepted:,} of {sent:,} actions{together}, in {requests}."


def _print_findings(
    console: Console, report: Report, part: Entry | Report, loses: dict[str, list[str]]
) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(width=7)
    grid.add_column(overflow="fold")
    for kind, texts in (("fault", part.faults), ("warning", part.warnings)):
        for text in texts:
            grid.add_row(plain(kind, _COLOURS[kind]), plain(text))
    for kind, by_target in (("refused", {t: [r] for t, r in part.refused.items()}), ("loses", loses)):
        for targets, texts in _grouped(by_target).items():
            everywhere = len(targets) == len(report.frameworks) + len(report.providers)
            where = plain("everywhere" if everywhere else _listed(targets), "dim")
            grid.add_row(plain(kind, _COLOURS[kind]), plain("\n".join([*texts, ""])) + where)
    if grid.row_count:
        console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _grouped(by_target: dict[str, list[str]]) -> dict[tuple[str, ...], list[str]]:
    """Each finding once, with the others that the same targets share."""
    targets: dict[str, list[str]] = {}
    for target, texts in by_target.items():
        for text in texts:
            targets.setdefault(text, []).append(target)
    groups: dict[tuple[str, ...], list[str]] = {}
    for text, where in targets.items():
        groups.setdefault(tuple(where), []).append(text)
    return groups


def _listed(targets: Iterable[str]) -> str:
    always = [target for target in targets if " " not in target]
    strict = [name for target in targets if (name := target.partition(" ")[0]) not in always]
    parts = []
    if always:
        parts.append(f"in {', '.join(always)}")
    if strict:
        parts.append(f"in strict {', '.join(strict)}")
    return "; ".join(parts)
