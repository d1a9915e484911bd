"""What a forked process must not take over from its parent, and gevent with no server around it."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")]

PATCH = "from gevent import monkey; monkey.patch_all()\n"


def printed_by(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_under_gevent_many_callers_share_the_loop_and_see_none_running():
    program = """
        import asyncio, gevent
        from portact import SafeReactAgent, action

        @action
        async def double(n: int) -> int:
            "Double."
            await asyncio.sleep(0.01)
            return 2 * n

        async def agent(query):
            return (await double.ainvoke({"n": query})).text

        def caller(n):
            return guard.run(str(n)).output, double.invoke({"n": n}).text, asyncio.run(agent(n))

        guard = SafeReactAgent(agent)
        callers = [gevent.spawn(caller, n) for n in range(30)]
        print(*(text for each in callers for text in each.get(60)))
    """
    assert printed_by(PATCH + dedent(program)) == [str(2 * n) for n in range(30) for _ in range(3)]


@pytest.mark.parametrize("patch", ["", PATCH], ids=["threads", "gevent"])
def test_work_that_was_given_up_before_a_fork_takes_effect_only_in_the_parent(patch):
    program = """
        import os, time
        from portact import SafeReactAgent

        def pays_late(query):
            while not forked:
                time.sleep(0.01)
            os.write(1, b"parent " if os.getpid() == parent else b"child ")

        parent, forked = os.getpid(), False
        SafeReactAgent(pays_late, timeout=0.2, fallback=str.upper).run("Go.")
        child, forked = os.fork(), True
        time.sleep(0.5)
        assert SafeReactAgent(str.upper).run("Go.").output == "GO."
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """
    quiet = "import warnings; warnings.simplefilter('ignore', DeprecationWarning)\n"
    assert printed_by(patch + quiet + dedent(program)) == ["parent"]


@pytest.mark.parametrize("client", ["openai", "litellm"])
def test_a_forked_process_opens_its_own_connection_to_the_model(client):
    program = """
        import os, sys, warnings
        import openai
        from portact import LLM, SafeReactAgent
        from portact.testing import ScriptedModel, go_offline, say

        def count_connections(event, arguments):
            if event == "socket.connect":
                connections.append(os.getpid())

        def agent(query):
            if CLIENT == "litellm":
                return llm.complete(query).text
            messages = [{"role": "user", "content": query}]
            return sdk.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content

        go_offline()
        warnings.simplefilter("ignore")
        sys.addaudithook(count_connections)
        with ScriptedModel(lambda request: say(request.query)) as model:
            connections, sdk = [], openai.OpenAI(base_url=model.base_url, api_key="unused")
            llm, guard = LLM("openai/gpt-4o", api_base=model.base_url), SafeReactAgent(agent, timeout=None)
            guard.run("Before.")
            if (child := os.fork()) == 0:
                print(guard.run("child").output, connections.count(os.getpid()), flush=True)
                os._exit(0)
            os.waitpid(child, 0)
            print(guard.run("parent").output, connections.count(os.getpid()))
    """
    assert printed_by(f"CLIENT = {client!r}\n" + dedent(program)) == ["child", "1", "parent", "1"]
