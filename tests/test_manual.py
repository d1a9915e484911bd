"""The code of the README, the manual and the examples runs."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
APART = ("crewai", "strands")  # The tests in their own environments run these pages.
PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").rglob("*.md") if page.stem not in APART),
]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)


def run_page(page, tmp_path, monkeypatch):
    """A page's blocks share one namespace, and hold their own assertions."""
    module, text = ModuleType("page"), page.read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module)
    for block in BLOCK.finditer(text):
        in_place = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(in_place, page, "exec"), vars(module))


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("with_smolagents", "12 are left."),
        ("with_langchain", "12 are left."),
        ("with_pydantic_ai", "12 are left."),
        ("fallback", "fallback after a loop: Order 42 is refunded. Refunds made: 1"),
    ],
)
def test_an_example_runs(example, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert capsys.readouterr().out.strip() == printed
