"""An action in smolagents: python examples/with_smolagents.py

The model is scripted, so this needs no key. For a real one, change the client's address and key.
"""

from smolagents import OpenAIModel, ToolCallingAgent

from portact import action
from portact.testing import ScriptedModel, call, go_offline, say

go_offline()


@action(read_only=True)
def stock(sku: str) -> int:
    """Count the items in stock.

    Args:
        sku: The article's code, such as "A1".
    """
    return {"A1": 12}.get(sku, 0)


script = [call("stock", sku="A1"), lambda request: say(f"{request.results[0]} are left.")]
with ScriptedModel(script) as scripted:
    model = OpenAIModel("scripted", api_base=scripted.base_url, api_key="unused")
    agent = ToolCallingAgent([stock.as_smolagent_tool()], model, verbosity_level=0)
    print(agent.run("How many A1 are left?"))
