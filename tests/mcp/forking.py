"""Opens toolkits and then forks workers, as `gunicorn --preload` does. Its argument is a server's URL."""

import asyncio
import gc
import os
import sys
from contextlib import ExitStack

from portact import Toolkit
from tests.mcp.servers import by_hand, eventually, is_running


def own_pid() -> int:
    return os.getpid()


with ExitStack() as stack:
    servers = by_hand(), sys.argv[1], Toolkit([own_pid]).as_mcp_server()
    child, bank, local = (stack.enter_context(Toolkit.from_mcp(each)) for each in servers)
    parents = child.invoke("pid").output_value["value"]
    for number, ending in enumerate(["leaves the block", "exits in the block", "is cut off", "never calls"]):
        reader, writer = os.pipe()
        if (worker := os.fork()) == 0:
            if ending != "never calls":
                own = asyncio.run(child.ainvoke("pid")).output_value["value"]
                os.write(writer, str(own).encode())
                assert own != parents and bank.invoke("pay", {"amount": number}).ok
                assert local.invoke("own_pid").output_value == os.getpid()
            gc.collect()
            if ending == "is cut off":
                os._exit(0)
            if ending == "exits in the block":
                still_open = stack.pop_all()
            sys.exit()
        assert os.waitpid(worker, 0)[1] == 0, ending
        if ending != "never calls":
            workers = int(os.read(reader, 20))
            eventually(lambda pid=workers: not is_running(pid))
        assert child.invoke("pid").output_value["value"] == parents, ending
    assert bank.invoke("pay", {"amount": 3}).ok
