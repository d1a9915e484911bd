"""The scripted model in a process of its own, so that its work is not charged to what is measured."""

import pkgutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from portact.testing import Endpoint, ScriptedModel


@contextmanager
def model_process(script):
    """Serve the script that is named as `module:name`, and give its endpoint."""
    command = [sys.executable, "-m", __name__, script]
    root = Path(__file__).parents[1]
    with subprocess.Popen(
        command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as served:
        yield Endpoint(served.stdout.readline().strip())


if __name__ == "__main__":
    with ScriptedModel(pkgutil.resolve_name(sys.argv[1])) as model:
        print(model.base_url, flush=True)
        sys.stdin.read()  # It ends when the parent does, however that happens.
