import os
import sys
from pathlib import Path

from mcp import StdioServerParameters, types

HERE = Path(__file__).parent
PORTACT = str(Path(sys.executable).with_name("portact"))
SHOP = StdioServerParameters(command=PORTACT, args=["serve", "shop:toolkit"], cwd=HERE)


def by_hand(*arguments):
    return StdioServerParameters(command=sys.executable, args=["-S", str(HERE / "by_hand.py"), *arguments])


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    status = Path(f"/proc/{pid}/stat")  # A container may have nobody to reap an orphan.
    return not (status.exists() and status.read_text().rpartition(") ")[2].startswith("Z"))


def answering(action, questions):
    async def callback(context, params):
        questions.append(params.message)
        return types.ElicitResult(action=action)

    return callback
