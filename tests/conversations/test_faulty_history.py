"""History that is no conversation is refused before the agent starts."""

import pytest

from portact import DefinitionError
from tests.conversations.shop import own_agent


@pytest.mark.parametrize(
    "fault", [{"portact": 5}, {"tool_calls": 5}, {"tool_calls": ["refund"]}, {"role": ["user"]}]
)
def test_a_part_of_the_wrong_type_is_refused_with_its_place(model, fault):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"} | fault]
    with pytest.raises(DefinitionError, match=r"history\[1\] is no message"):
        own_agent([], model).run("Go.", history=history)
