import gc
import json
import sys
import textwrap
from dataclasses import dataclass

import pytest

from portact_cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def portact(monkeypatch, tmp_path, capsys):
    """Runs the command in this process, in an empty folder. A traceback would fail the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "140")
    monkeypatch.setattr(gc, "set_threshold", lambda *thresholds: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["portact", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return Ran(end.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def module(tmp_path):
    """Writes `my_tools.py`, and gives the target of its `kit`."""

    def write(source):
        header = "from typing import *\nfrom pydantic import BaseModel, Field\nfrom portact import *\n"
        (tmp_path / "my_tools.py").write_text(header + textwrap.dedent(source), encoding="utf-8")
        return "my_tools:kit"

    yield write
    sys.modules.pop("my_tools", None)
