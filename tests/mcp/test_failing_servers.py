import asyncio
import socket
import subprocess
import sys

import pytest
from mcp import StdioServerParameters, stdio_client

from portact import DefinitionError, SafeReactAgent, Toolkit
from portact.testing import call, say
from tests.importing.signatures import TARGETS
from tests.mcp.servers import HERE, by_hand, is_running


def pid_of(tools):
    return tools.invoke("pid").output_value["value"]


def noting_pid(server, file):
    return server.model_copy(update={"env": {"PID_FILE": str(file)}})


def test_silent_tool_times_out_is_cancelled_and_the_server_goes_on():
    with Toolkit.from_mcp(by_hand(), timeout=0.2) as tools:
        for output in (tools.invoke("hang"), asyncio.run(tools.ainvoke("hang"))):
            assert "timed out after 0.2 s. Its outcome is unknown" in output.text
        patient = tools["cancelled"].with_options(timeout=30)
        assert any(patient.invoke().output_value == {"value": 2} for _ in range(100))


def test_tool_that_is_safe_to_repeat_is_retried():
    with Toolkit.from_mcp(by_hand(), timeout=0.1, read_only=True, retries=1) as tools:
        assert "unknown" not in tools.invoke("hang").text
        patient = tools["cancelled"].with_options(timeout=30)
        assert any(patient.invoke().output_value == {"value": 2} for _ in range(100))


def test_call_with_an_unknown_outcome_is_not_repeated_for_its_key():
    with Toolkit.from_mcp(by_hand(), timeout=0.1) as tools:
        once = tools["hang"].with_options(idempotency_key=lambda: "only")
        assert "timed out" in once.invoke().text
        assert "for this key" in once.invoke().text


def test_own_timeout_replaces_the_connections():
    async def slow() -> str:
        await asyncio.sleep(0.2)
        return "Late."

    async def main():
        async with Toolkit.from_mcp(Toolkit([slow]).as_mcp_server(), timeout=0.01) as tools:
            assert "timed out" in (await tools.ainvoke("slow")).text
            assert (await tools["slow"].with_options(timeout=30).ainvoke()).text == "Late."

    asyncio.run(main())


def test_own_timeout_cancels_the_call_too():
    with Toolkit.from_mcp(by_hand()) as tools:
        assert "timed out after 0.3 s" in tools["hang"].with_options(timeout=0.3).invoke().text
        assert any(tools.invoke("cancelled").output_value == {"value": 1} for _ in range(100))


def test_guard_does_not_wait_for_a_silent_tool(model):
    model.play([call("hang")])
    with Toolkit.from_mcp(by_hand(), timeout=None) as tools:
        agent = TARGETS[0].agent(tools, model.endpoint)
        assert SafeReactAgent(agent, timeout=0.5).run("Go.").stop_reason == "timeout"


@pytest.mark.parametrize("target", TARGETS, ids=repr)
def test_server_that_dies_gives_tool_errors_and_the_run_goes_on(target, model):
    model.play([call("die"), call("pid"), say("Sorry.")])
    not_restarted = stdio_client(by_hand(), sys.__stderr__)
    with Toolkit.from_mcp(not_restarted, timeout=None) as tools:
        assert target.ask(target.agent(tools, model.endpoint), "Go.") == "Sorry."
    died, later = model.requests[-1].results
    assert died.startswith("Error: die got no valid answer") and later.startswith("Error: pid did not run")


def test_garbled_result_is_an_error_of_that_call_only():
    with Toolkit.from_mcp(by_hand()) as tools:
        assert "no valid answer" in tools.invoke("garble").text
        assert tools.invoke("pid").ok


def test_http_server_that_dies_gives_a_tool_error(serve):
    process, url = serve()
    with Toolkit.from_mcp(url, timeout=None) as tools:
        assert len(tools.invoke("photo", {"size": 2**21}).output_value) > 2**21
        process.kill()
        process.wait()
        for _ in range(2):  # It may come back, so each call tries.
            assert "no valid answer" in tools.invoke("photo").text


@pytest.mark.parametrize("arguments", [["/nowhere/server"], [sys.executable, "-S", "-c", "pass"]])
def test_server_that_does_not_start_is_named(arguments):
    server = StdioServerParameters(command=arguments[0], args=arguments[1:])
    with pytest.raises(ConnectionError, match=arguments[0]), Toolkit.from_mcp(server):
        pass


@pytest.mark.parametrize("listens", [False, True])
def test_address_that_refuses_or_never_answers(listens):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        url = f"http://me:hunter2@127.0.0.1:{own.getsockname()[1]}/mcp?key=hunter2"
        with pytest.raises(ConnectionError) as refused, Toolkit.from_mcp(url, startup_timeout=0.5):
            pass
    assert "127.0.0.1" in str(refused.value) and "hunter2" not in str(refused.value)


def test_connection_that_was_not_entered_says_so():
    unopened = Toolkit.from_mcp(by_hand())
    with pytest.raises(AttributeError, match=r"with Toolkit\.from_mcp"):
        unopened.as_langchain_tools()
    with pytest.raises(DefinitionError, match=r"with Toolkit\.from_mcp"):
        Toolkit(unopened)


def test_mute_server_is_given_up_and_ended(tmp_path):
    server = noting_pid(by_hand("mute"), tmp_path / "pid")
    with pytest.raises(ConnectionError, match="did not list"), Toolkit.from_mcp(server, startup_timeout=0.5):
        pass
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_one_failing_server_ends_the_others(tmp_path):
    good = noting_pid(by_hand(), tmp_path / "pid").model_dump()
    config = {"mcpServers": {"good": good, "bad": {"command": "/nowhere/server"}}}
    with pytest.raises(ConnectionError, match="'bad'"), Toolkit.from_mcp(config):
        pass
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_exception_in_the_block_comes_out_as_it_is_and_the_child_is_gone():
    with pytest.raises(KeyError), Toolkit.from_mcp(by_hand()) as tools:
        pid = pid_of(tools)
        raise KeyError
    assert not is_running(pid)


def test_cancelled_task_leaves_no_child():
    pids = []

    async def main():
        async with asyncio.timeout(None) as limit, Toolkit.from_mcp(by_hand()) as tools:
            pids.append(pid_of(tools))
            limit.reschedule(asyncio.get_running_loop().time() + 0.05)
            await tools.ainvoke("hang")

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert not is_running(pids[0])


@pytest.mark.slow
def test_child_that_ignores_signals_is_killed_with_its_own_children():
    with Toolkit.from_mcp(by_hand("stubborn")) as tools:
        pids = [pid_of(tools), tools.invoke("spawn").output_value["value"]]
        assert all(map(is_running, pids))
    assert not any(map(is_running, pids))


@pytest.mark.slow
def test_block_that_is_never_left_is_closed_at_exit():
    program = (
        "from portact import Toolkit; from tests.mcp.servers import by_hand\n"
        "print(Toolkit.from_mcp(by_hand('stubborn')).__enter__().invoke('pid').output_value['value'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=HERE.parents[1], timeout=50)
    assert not is_running(int(printed))
