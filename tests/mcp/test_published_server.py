import pytest

from portact import Toolkit
from portact.testing import call, harnesses, say

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clock(peers):
    entry = {"command": str(peers / "time" / "bin" / "mcp-server-time"), "args": ["--local-timezone", "UTC"]}
    with Toolkit.from_mcp({"mcpServers": {"time": entry}}) as tools:
        yield tools


@pytest.mark.parametrize("harness", harnesses("smolagents", "langchain", "pydantic_ai"), ids=repr)
def test_time_server_works_inside_each_framework(clock, harness, model):
    noon = {"source_timezone": "UTC", "time": "12:00"}
    model.play(
        [
            call("convert_time", noon, target_timezone="Atlantis"),
            call("convert_time", noon, target_timezone="Asia/Tokyo"),
            lambda request: say(request.results[-1]),
        ]
    )
    assert "T21:00:00+09:00" in harness.ask(harness.agent(clock, model.endpoint), "Noon in Tokyo?")
    assert "Atlantis" in model.requests[1].results[-1] and "Error:" in model.requests[1].results[-1]
