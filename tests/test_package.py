"""What is promised to those who install portact."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import portact

ROOT = Path(__file__).parents[1]

# A name that leaves this table breaks someone's program.
PUBLIC = {
    "portact": """
        ActionContext ActionError ActionOutput AgentFailed AgentPaused AgentStopped BaseAction CircuitBreaker
        DataError DefinitionError LLM Media MissingExtra ModelError OutcomeUnknown Plan PlanAndExecuteAgent
        PortactError ProgressReport ReActAgent ResumeError Route RouterAgent RunResult SafeReactAgent Toolkit
        LearnedRouter RequestConflict UnsupportedVersion action current_run instrument""",
    "portact.adapter": """
        Adapter ApprovalNeeded ApprovedContext ArgumentsRejected AskedCall Driver FrameworkDriver
        ImportedAction Job Message Options Origin Outcome Paused PrivateDetails Question Reply RequestReport
        Run SavedAnswer StopReason ToolInterceptor ToolReport ToolUnavailable ainvoke fresh_call_id
        MessageCall PendingApproval give_distinct_ids invoke needs_approval needs_origin with_artifacts""",
    "portact.events": """
        Event FallbackStarted Finished ModelReplied ModelRequested Stopped TextArrived
        ApprovalRequested ToolEnded ToolProgress ToolStarted""",
    "portact.policies": "ApprovalRequest Call Decision Policy Proceed ask_in_terminal",
    "portact.stores": "MemoryStore RedisStore SQLiteStore Store StoreUnavailable dereference",
    "portact.testing": """
        Endpoint FAULTS Fault Harness PROTOCOLS ReplayError Reply Request Script ScriptedModel call calls
        go_offline harnesses record replay say turns""",
    "portact.testing.conformance": "Cases Conformance Trial case",
    "portact.view": "RunView watch",
    "portact_actions": "LoadReport PlotAction SQLExecutor SQLGeneratorAction data_router",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, each) for each in module.__all__)


def test_the_reference_shows_every_public_name():
    shown = set(re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE))
    assert {f"portact.{name}" for name in portact.__all__} | PUBLIC.keys() - {"portact"} <= shown


def test_the_base_install_is_at_most_14_packages():
    waiting = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = {"portact"}
    while waiting:
        requirement = Requirement(waiting.pop())
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            needed.add(metadata.metadata(requirement.name)["Name"])
            waiting += metadata.requires(requirement.name) or []
    assert len(needed) <= 14, needed


def test_every_public_name_and_every_adapter_loads_without_an_extra():
    extras = """
        agent_framework agents agno altair duckdb google.adk httpx langchain langchain_core langgraph
        litellm llama_index mcp openai opentelemetry pydantic_ai redis rich smolagents typer"""
    program = """
import sys
from portact import *
from portact.frameworks import all_adapters
import portact.policies, portact.stores, portact.testing
assert len(all_adapters()) >= 11
print(*sorted(set(sys.argv[1:]) & sys.modules.keys()))
"""
    ran = subprocess.run([sys.executable, "-c", program, *extras.split()], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.strip(), ran.stderr) == (0, "", "")


def private_members_used(folder):
    """Each `thing._member` in the source under `folder`, where `thing` is not the object itself."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            is_private = isinstance(node, ast.Attribute) and re.match(r"_[a-z]", node.attr)
            if is_private and ast.unparse(node.value) not in ("self", "cls", "super()"):
                yield f"{path.relative_to(ROOT)}: {ast.unparse(node)}"


def test_our_policies_use_only_what_a_users_could():
    assert list(private_members_used("src/portact/policies")) == []
