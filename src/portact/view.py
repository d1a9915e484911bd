"""A run, shown live in the terminal. Needs the `cli` extra."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from portact import events
from portact.errors import DefinitionError, MissingExtra
from portact.text.printable import printable
from portact.text.rendering import render
from portact.types.records import ToolCall, Usage, total

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

    from portact.types.results import RunResult

__all__ = ["RunView", "watch"]

_PREVIEW = 500
_CALL_COLOURS = {"ok": "green", "failed": "red", "paused": "yellow", "unknown": "yellow"}
_RUN_COLOURS = {"answered": "green", "fallback": "yellow", "paused": "yellow", "failed": "red"}


def watch(stream: Iterable[events.Event], console: Console | None = None) -> RunResult:
    """Show the events of `agent.stream(query)` as they come, and return the run's result."""
    result = None
    with RunView(console) as view:
        for event in stream:
            view(event)
            if isinstance(event, events.Finished):
                result = event.result
    if result is None:
        raise DefinitionError("These events end before the run does. Give watch() a whole agent.stream(...).")
    return result


class RunView:
    """A listener for the events of one run: `with RunView() as view: agent.run(query, on_event=view)`.

    Each step is printed as it ends, so a log or a pipe gets the same lines as a terminal. In the `with`
    block, a terminal also shows what is awaited, the text so far and the running totals.

    Args:
        console: By default, standard output.
        answer: Whether to print the answer at the end.
    """

    def __init__(self, console: Console | None = None, *, answer: bool = True) -> None:
        try:
            from rich import get_console
            from rich.live import Live
            from rich.spinner import Spinner
        except ModuleNotFoundError as error:
            raise MissingExtra.naming("cli", error) from error
        self._console = console or get_console()
        self._answer = answer
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._usage = Usage()
        self._awaited_model = self._text = ""
        self._open_calls: list[events.ToolStarted] = []
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(console=self._console, get_renderable=self._pending, transient=True)

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._live.stop()

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            self._show(event)

    def _show(self, event: events.Event) -> None:
        match event:
            case events.ModelRequested(model):
                self._awaited_model = model
                if not event.depth:
                    self._text = ""
            case events.TextArrived(text):
                self._text = (self._text + text)[-_PREVIEW:]
            case events.ModelReplied(step):
                self._awaited_model, self._usage = "", total([self._usage, step.usage])
                depth = max(event.depth, bool(self._open_calls))  # An action may ask a model of its own.
                self._line(depth, "model", "blue", f"{step.model}, {_tokens(step.usage)}", step.text)
            case events.ToolStarted(call):
                self._open_calls = [*self._open_calls, event]
                self._line(event.depth, "call", "cyan", call.name, call.arguments)
            case events.ToolEnded(call):
                self._close(call)
                self._line(event.depth, call.status, _CALL_COLOURS[call.status], call.name, call.result)
            case events.Stopped(reason, error):
                self._abandon(event.depth)
                self._line(event.depth, "stopped", "red", reason, str(error) or type(error).__name__)
            case events.FallbackStarted(agent):
                self._fall_back(event.depth, agent)
            case events.Finished(result):
                self._finish(result)

    def _close(self, call: ToolCall) -> None:
        named = [started for started in self._open_calls if started.call.name == call.name]
        ended = next((s for s in named if s.call.arguments is call.arguments), named[0] if named else None)
        self._open_calls = [started for started in self._open_calls if started is not ended]

    def _abandon(self, depth: int) -> None:
        for started in self._open_calls:
            if started.depth >= depth:
                self._line(started.depth, "unknown", "yellow", started.call.name, "It has not returned.")
        self._awaited_model, self._open_calls = (
            "",
            [started for started in self._open_calls if started.depth < depth],
        )

    def _fall_back(self, depth: int, agent: str) -> None:
        if self._text and not depth:
            self._line(0, "dropped", "yellow", "The fallback's answer replaces:", self._text, "dim strike")
            self._text = ""
        self._line(depth, "fallback", "yellow", f"{agent} takes over")

    def _finish(self, result: RunResult) -> None:
        self._live.stop()
        self._usage = result.usage
        self._line(0, result.status, f"bold reverse {_RUN_COLOURS[result.status]}", self._totals())
        if self._answer and result.status != "failed":
            self._console.print(_plain(render(result.output)))

    def _line(
        self, depth: int, kind: str, colour: str, subject: str, detail: Any = "", style: str = "dim"
    ) -> None:
        line = _plain(f"{time.monotonic() - self._began:5.1f}s {'  ' * depth}", "dim")
        line = _plain("") + line + _plain(kind, colour) + " " * (9 - len(kind)) + _plain(_preview(subject))
        if detail := _preview(detail):
            line += _plain("  ") + _plain(detail, style)
        self._console.print(line, no_wrap=True, overflow="ellipsis")

    def _pending(self) -> RenderableType:
        """The live part of the display. Rich's thread calls this under its lock, so ours is not taken."""
        from rich.console import Group

        awaited = self._awaited_model or ", ".join(started.call.name for started in self._open_calls)
        status = f"{_preview(awaited)}  {time.monotonic() - self._began:.1f}s, {self._totals()}"
        self._spinner.update(text=_plain(status.strip(), "dim"))
        tail = "\n".join(self._text.splitlines()[-8:])
        return Group(_plain(tail), self._spinner) if tail else self._spinner

    def _totals(self) -> str:
        usage = self._usage
        cost = "cost unknown" if usage.cost is None else f"${usage.cost:.4f}"
        return f"{usage.requests} step{'s' * (usage.requests != 1)}, {_tokens(usage)}, {cost}"


def _plain(text: str, style: str = "") -> Text:
    """`text` as Rich `Text`, which is never read as markup or as a terminal's control codes."""
    from rich.text import Text

    return Text(printable(text), style)


def _preview(value: Any) -> str:
    many = isinstance(value, list) and len(value) > 1
    text = f"{len(value):,} items: {render(value[:10])}" if many else render(value)
    return " ".join(text[:_PREVIEW].split())


def _tokens(usage: Usage) -> str:
    prefix = "about " if usage.estimated else ""
    return f"{prefix}{usage.tokens:,} tokens"
