import pytest

from portact.testing import harnesses
from tests.ordinary.kinds import OrdinaryPython

FRAMEWORKS = "smolagents langchain pydantic_ai openai_agents llama_index google_adk agent_framework agno"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecationWarning")
class TestOrdinaryPython(OrdinaryPython):
    @pytest.fixture(params=FRAMEWORKS.split())
    def harness(self, request):
        return harnesses(request.param)[0]
