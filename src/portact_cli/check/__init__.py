"""`portact check`: find faults in actions, and what each framework and provider would lose of them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import Console

from portact.testing.offline import go_offline
from portact_cli.check.faults import load_with_faults
from portact_cli.check.report import Report, print_report
from portact_cli.check.targets import check_framework, check_providers, frameworks
from portact_cli.display import AsJson, plain, print_json
from portact_cli.target import Target


def command(
    target: Target,
    framework: Annotated[
        list[str] | None,
        typer.Option(help="Try only this framework, or 'none'. Repeatable. Each takes seconds to import."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report each action's faults, what frameworks and providers would lose of it, and its tokens."""
    go_offline()
    names = frameworks(framework)
    actions, faults = load_with_faults(target)
    report = Report.of(actions, faults)
    if actions:
        with Console(stderr=True).status("") as status:
            for name in names:
                status.update(plain(f"Trying {name}"))
                check_framework(name, actions, report)
        check_providers(actions, report)
    ok = not report.count("faults") and not (strict and report.count("warnings"))
    if as_json:
        print_json({"version": 1, "ok": ok, "tokens": report.tokens, **asdict(report)})
    else:
        print_report(Console(), report)
    raise typer.Exit(0 if ok else 1)
