"""Every kind of agent on its own client for each wire protocol, through the guard's `run` and `stream`.

python -m benchmarks.protocol_matrix [framework ...] [--protocol NAME] [--case TEXT]
"""

import argparse
import contextlib
import json
import logging
import subprocess
import sys
import warnings
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from benchmarks.protocol_cases import PlannerHarness, ReActHarness, Trial, cases
from portact.testing import PROTOCOLS, ScriptedModel, go_offline, harnesses, say

FRAMEWORKS = [
    *("portact", "langchain", "pydantic_ai", "smolagents", "openai_agents", "google_adk"),
    *("agent_framework", "agno", "llama_index", "crewai", "strands"),
]
# The clients that cannot be installed beside the others. `make` builds an environment for each framework.
APART = {"crewai": PROTOCOLS, "strands": PROTOCOLS, "llama_index": ("anthropic", "gemini")}
MODES = ("run", "stream")

# What a framework itself gets wrong: patterns for the agent, the protocol, the case and the mode, and why.
_RUNS_SEARCH_AGAIN = "It takes a tool call that Bedrock has run itself for one of its own."
GAPS = {
    **{
        (f"{agent}*", "bedrock", "provider's search", "*"): _RUNS_SEARCH_AGAIN
        for agent in ("OpenAI Agents", "Google ADK", "LlamaIndex", "CrewAI", "Strands")
    },
    ("Agno*", "bedrock", "provider's search", "stream"): _RUNS_SEARCH_AGAIN,
    ("Google ADK*", "anthropic", "provider's search", "run"): "It raises on a server tool's content block.",
}


class Check(NamedTuple):
    """One case in one mode. `wrong` says what was wrong, if anything."""

    agent: str
    protocol: str
    case: str
    mode: str
    wrong: str | None

    @property
    def gap(self):
        """The reason of the stated gap that covers this check, if one does."""
        for patterns, reason in GAPS.items():
            if all(map(fnmatchcase, self[:4], patterns)):
                return reason
        return None

    @property
    def fault(self):
        """What is wrong and is no stated gap. A gap that has closed is a fault of the list."""
        if self.gap:
            return None if self.wrong else "is right, but is listed as a gap"
        return self.wrong


def agents_of(framework):
    if framework == "portact":
        return [ReActHarness(), PlannerHarness()]
    return [each for each in harnesses(framework) if "stock" not in each.name]  # The guard makes them alike.


def checks_here(framework, protocols, only_case=""):
    """Run a framework's checks in this process."""
    with ScriptedModel([say("unused")], check_history=True) as model:
        for harness in agents_of(framework):
            for protocol in protocols:
                trial = Trial(harness, protocol, model)
                for name, case in cases(protocol).items():
                    if only_case in name:
                        yield from (Check(harness.name, protocol, name, m, case(trial, m)) for m in MODES)


def checks(framework, protocols=PROTOCOLS, only_case=""):
    """A framework's checks, each run in the environment that has its client."""
    apart = [protocol for protocol in protocols if protocol in APART.get(framework, ())]
    here = [protocol for protocol in protocols if protocol not in apart]
    found = list(checks_here(framework, here, only_case)) if here else []
    if apart:
        command = [environment_of(framework) / "bin/python", "-m", __spec__.name, framework, "--json"]
        command += [f"--case={only_case}", *(f"--protocol={protocol}" for protocol in apart)]
        output = subprocess.run(
            command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True
        ).stdout
        found += [Check(*fields) for fields in json.loads(output.splitlines()[-1])]
    return found


def environment_of(framework):
    return Path(sys.prefix).with_name(f".venv-{framework.replace('_', '-')}")


def report(found):
    """The table, and under it every gap and fault."""
    cells = defaultdict(list)
    for check in found:
        cells[check.agent, check.protocol].append(check)
    protocols = [protocol for protocol in PROTOCOLS if any(check.protocol == protocol for check in found)]
    lines = [f"| Agent | {' | '.join(protocols)} |", "|" + "---|" * (len(protocols) + 1)]
    for agent in dict.fromkeys(check.agent for check in found):
        lines.append(f"| {agent} | {' | '.join(_cell(cells[agent, each]) for each in protocols)} |")
    right = sum(not check.wrong for check in found)
    lines += ["", f"{right} of {len(found)} checks are right."]
    lines += dict.fromkeys(f"Gap: {c.agent}, {c.protocol}: {c.gap}" for c in found if c.gap and c.wrong)
    lines += [f"WRONG: {', '.join(check[:4])}: {check.fault[:300]}" for check in found if check.fault]
    return "\n".join(lines)


def _cell(found):
    if faults := sum(bool(check.fault) for check in found):
        return f"**{faults} of {len(found)} wrong**"
    if gaps := sum(bool(check.wrong) for check in found):
        return f"gap in {gaps} of {len(found)}"
    return "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=FRAMEWORKS, metavar="framework")
    parser.add_argument("--protocol", action="append", choices=PROTOCOLS)
    parser.add_argument("--case", default="", help="only the cases whose name holds this text")
    parser.add_argument("--json", action="store_true", help="run in this environment, and print the checks")
    options = parser.parse_args()
    go_offline()
    logging.disable()  # Most cases are failures, which every library logs.
    warnings.simplefilter("ignore")
    run = checks_here if options.json else checks
    with contextlib.redirect_stdout(None):
        protocols = options.protocol or PROTOCOLS
        found = [check for name in options.frameworks for check in run(name, protocols, options.case)]
    if options.json:
        print(json.dumps(found))
        return 0
    print(report(found))
    return int(any(check.fault for check in found))


if __name__ == "__main__":
    sys.exit(main())
