"""A whole agent framework, as small as one can be. It knows nothing of portact."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from urllib.request import Request, urlopen


@dataclass
class Tool:
    definition: dict
    """As the Chat Completions protocol has it."""
    run: Callable[..., str]
    """Takes the argument text, the call's id and the caller's `deps`."""


class Hooks:
    def request(self, body, send):
        return send(body)

    def tool(self, name, arguments, run):
        return run()


@dataclass
class Agent:
    base_url: str
    model: str
    tools: list[Tool]

    def run(self, messages, deps=None, hooks=None):
        messages, hooks = list(messages), hooks or Hooks()
        body = {"model": self.model, "messages": messages, "tools": [tool.definition for tool in self.tools]}
        while True:
            message = hooks.request(body, self._send)["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            messages += [message, *(self._answer(call, deps, hooks) for call in message["tool_calls"])]

    def _send(self, body):
        headers = {"Content-Type": "application/json"}
        with urlopen(
            Request(f"{self.base_url}/chat/completions", json.dumps(body).encode(), headers)
        ) as reply:
            return json.load(reply)

    def _answer(self, call, deps, hooks):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        tool = next((tool for tool in self.tools if tool.definition["function"]["name"] == name), None)
        if tool is None:
            text = f"Error: There is no tool called {name}."
        else:
            text = hooks.tool(name, arguments, lambda: tool.run(arguments, call["id"], deps))
        return {"role": "tool", "tool_call_id": call["id"], "content": text}
