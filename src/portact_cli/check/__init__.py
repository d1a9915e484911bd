"""`portact check`: find faults in actions, and what each framework and provider would lose of them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import Console

from portact import LLM, DefinitionError
from portact.testing.offline import go_offline
from portact_cli.check.faults import load_with_faults
from portact_cli.check.model import check_model
from portact_cli.check.report import Report, print_report
from portact_cli.check.targets import check_framework, check_providers, frameworks
from portact_cli.display import AsJson, plain, print_json
from portact_cli.target import Source, with_source


@with_source
def command(
    source: Source,
    framework: Annotated[
        list[str] | None,
        typer.Option(help="Try only this framework, or 'none'. Repeatable. Each takes seconds to import."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Also send the definitions to this model, by its LiteLLM name. That costs tokens."),
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="Your own endpoint for the model.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report each action's faults, what frameworks and providers would lose of it, and its tokens."""
    go_offline()
    names = frameworks(framework)
    if base_url is not None and model is None:
        raise DefinitionError("--base-url is for a model. Name it with --model.")
    actions, faults = load_with_faults(source)
    llm = None if model is None else LLM(model, api_base=base_url)
    report = Report.of(actions, faults)
    if actions:
        with Console(stderr=True).status("") as status:
            for name in names:
                status.update(plain(f"Trying {name}"))
                check_framework(name, actions, report)
            if llm is not None:
                status.update(plain(f"Asking {llm.model}"))
                check_model(llm, actions, report)
        check_providers(actions, report)
    ok = not report.count("faults") and not report.model_failed and not (strict and report.count("warnings"))
    if as_json:
        print_json({"version": 1, "ok": ok, "tokens": report.tokens, **asdict(report)})
    else:
        print_report(Console(), report)
    raise typer.Exit(0 if ok else 1)
