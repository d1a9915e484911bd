"""An action in LangChain: python examples/with_langchain.py

The model is scripted, so this needs no key. For a real one, change the client's address and key.
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from portact import action
from portact.testing import ScriptedModel, call, go_offline, say
from portact_adapters.langchain.middleware import RepairToolCalls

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
    model = ChatOpenAI(model="scripted", base_url=scripted.base_url, api_key="unused")
    agent = create_agent(model, [stock.as_langchain_tool()], middleware=[RepairToolCalls()])
    print(agent.invoke({"messages": [("user", "How many A1 are left?")]})["messages"][-1].text)
