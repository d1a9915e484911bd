"""An action in Pydantic AI: python examples/with_pydantic_ai.py

The model is scripted, so this needs no key. For a real one, change the client's address and key.
"""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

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
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=scripted.base_url, api_key="unused"))
    agent = Agent(model, tools=[stock.as_pydantic_ai_tool()])
    print(agent.run_sync("How many A1 are left?").output)
