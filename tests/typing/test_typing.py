"""mypy accepts the right uses of the public API in api.py, and catches the wrong ones."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.slow
def test_types_reach_the_user():
    command = [sys.executable, "-m", "mypy", "--strict", HERE / "api.py"]
    checked = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
