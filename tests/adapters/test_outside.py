"""The guide to writing an adapter is followed to the letter, and what comes of it is installed and tested."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from portact.testing.conformance import Conformance

HERE = Path(__file__).parent
GUIDE = (HERE.parents[1] / "docs/adapters.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL))


def test_guide_imports_only_public_modules():
    imported = set(re.findall(r"^\s*(?:from|import) (portact\b\S*)", "\n".join(FILES.values()), re.MULTILINE))
    assert imported == {
        "portact",
        "portact.adapter",
        "portact.adapter.schemas",
        "portact.testing",
        "portact.testing.conformance",
    }


@pytest.mark.slow
def test_adapter_of_the_guide_is_found_and_conforms(tmp_path, unavailable):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if uv is None:
        unavailable("uv is not installed")
    project, site = tmp_path / "project", tmp_path / "site"
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
    install = [uv, "pip", "install", "--offline", "--no-cache", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", site, project], check=True)

    paths = os.pathsep.join(map(str, (site, HERE / "outside")))
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_tinyloop.py"],
        cwd=project,
        env={**os.environ, "PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    cases = sum(name.startswith("test_") for name in dir(Conformance))
    assert tested.returncode == 0 and f"\n{cases - 1} passed, 2 skipped" in tested.stdout, tested.stdout
