"""Run every `bench_*.py`, or those that are named: python -m benchmarks calls guard."""

import importlib
import os
import sys
from pathlib import Path

from portact.testing import go_offline

go_offline()
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # Logfire, a test dependency, would slow both sides' imports.
names = sys.argv[1:] or sorted(
    p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py")
)
missed = 0
for name in names:
    print(f"\n{name}")
    for ratio in importlib.import_module(f"benchmarks.bench_{name}").measure():
        target = "" if ratio.limit is None else f"at most {ratio.limit:g}"
        verdict = "" if ratio.holds else "MISSED"
        print(f"  {ratio.label:<68}{ratio.value:>7.2f}  {target:<13}{verdict:<7}{ratio.detail}", flush=True)
        missed += not ratio.holds
sys.exit(f"\n{missed} targets were missed" if missed else 0)
