"""Each provider's own SDK on the scripted model, with what it received in one form."""

import json
from dataclasses import dataclass, field
from typing import Any

import anthropic
import boto3
import openai
from botocore.config import Config
from botocore.exceptions import ClientError
from botocore.validate import ParamValidator
from google import genai
from pydantic import TypeAdapter

SCHEMA = {"type": "object", "properties": {"bay": {"type": "integer"}}}
TOOL = {"name": "count", "description": "Count crates."}


@dataclass
class Received:
    """A reply, or the sum of a stream. `input` includes cached tokens, and `output` reasoning ones."""

    text: str = ""
    thinking: str = ""
    calls: list = field(default_factory=list)
    ending: Any = None
    input: int = 0
    output: int = 0
    cached: int = 0
    events: int = field(default=0, compare=False)


def validated(kind, value):
    """The OpenAI and Anthropic SDKs build their types without checking them."""
    return kind.validate_python(value.to_dict(warnings=False))


class Chat:
    error = openai.APIError
    completion = TypeAdapter(openai.types.chat.ChatCompletion)
    chunk = TypeAdapter(openai.types.chat.ChatCompletionChunk)

    def __init__(self, endpoint):
        self.client = openai.OpenAI(base_url=endpoint.base_url, api_key="unused", max_retries=0)
        self.model = endpoint.model

    def ask(self, stream=False, history=None):
        messages = history or [{"role": "user", "content": "How many?"}]
        tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
        options = {"model": self.model, "messages": messages, "tools": tools}
        got, create = Received(), self.client.chat.completions.create
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in create(**options, stream=True, stream_options={"include_usage": True}):
                state.handle_chunk(validated(self.chunk, chunk))
                got.events += 1
            reply = state.current_completion_snapshot
        else:
            reply = validated(self.completion, create(**options))
        message = reply.choices[0].message
        got.text, got.thinking = message.content or "", getattr(message, "reasoning_content", "")
        got.calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
        got.ending = "refusal" if message.refusal else reply.choices[0].finish_reason
        if usage := reply.usage:
            got.input, got.output = usage.prompt_tokens, usage.completion_tokens
            got.cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
        self.continued = [*messages, message.to_dict()] + [
            {"role": "tool", "tool_call_id": call.id, "content": "49"} for call in message.tool_calls or ()
        ]
        return got


class Responses(Chat):
    response = TypeAdapter(openai.types.responses.Response)
    event = TypeAdapter(openai.types.responses.ResponseStreamEvent)

    def ask(self, stream=False, history=None):
        items = history or [{"role": "user", "content": "How many?"}]
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        options = {"model": self.model, "input": items, "tools": tools}
        got = Received()
        if stream:
            sent = self.client.responses.create(**options, stream=True)
            events = [validated(self.event, event) for event in sent]
            if events[-1].type == "error":
                raise openai.APIError(events[-1].message, sent.response.request, body=None)
            got.events = len(events)
            got.text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
            reply = [event.response for event in events if hasattr(event, "response")][-1]
            output = [event.item for event in events if event.type == "response.output_item.done"]
        else:
            reply = validated(self.response, self.client.responses.create(**options))
            got.text, output = reply.output_text, reply.output
        got.thinking = "".join(item.summary[0].text for item in output if item.type == "reasoning")
        calls = [item for item in output if item.type == "function_call"]
        got.calls = [(call.name, json.loads(call.arguments)) for call in calls]
        got.ending = reply.incomplete_details.reason if reply.incomplete_details else reply.status
        if any(item.type == "message" and item.content[0].type == "refusal" for item in output):
            got.ending = "refusal"
        if got.ending == "in_progress":
            got.ending = None
        if usage := reply.usage:
            got.input, got.output = usage.input_tokens, usage.output_tokens
            got.cached = usage.input_tokens_details.cached_tokens
        self.continued = [*items, *(item.to_dict() for item in output)] + [
            {"type": "function_call_output", "call_id": call.call_id, "output": "49"} for call in calls
        ]
        return got


class Anthropic:
    error = anthropic.APIError
    message = TypeAdapter(anthropic.types.Message)
    event = TypeAdapter(anthropic.types.RawMessageStreamEvent)

    def __init__(self, endpoint):
        self.client = anthropic.Anthropic(base_url=endpoint.base_url, api_key="unused", max_retries=0)
        self.model = endpoint.model

    def ask(self, stream=False, history=None):
        messages = history or [{"role": "user", "content": "How many?"}]
        tools = [{**TOOL, "input_schema": SCHEMA}]
        options = {"model": self.model, "messages": messages, "tools": tools, "max_tokens": 100}
        got = Received()
        if stream:
            with self.client.messages.stream(**options) as events:
                for event in events:
                    if event.type.startswith(("message_", "content_block_")):
                        validated(self.event, event)
                        got.events += 1
                reply = events.current_message_snapshot
        else:
            reply = validated(self.message, self.client.messages.create(**options))
        got.text = "".join(block.text for block in reply.content if block.type == "text")
        got.thinking = "".join(block.thinking for block in reply.content if block.type == "thinking")
        calls = [block for block in reply.content if block.type == "tool_use"]
        got.calls, got.ending = [(call.name, call.input) for call in calls], reply.stop_reason
        got.cached, got.output = reply.usage.cache_read_input_tokens, reply.usage.output_tokens
        got.input = reply.usage.input_tokens + got.cached + reply.usage.cache_creation_input_tokens
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "49"} for call in calls]
        said = {"role": "assistant", "content": [block.to_dict() for block in reply.content]}
        self.continued = [*messages, said, {"role": "user", "content": results}]
        return got


class Gemini:
    """Its SDK validates what it receives."""

    error = genai.errors.APIError

    def __init__(self, endpoint):
        self.client = genai.Client(api_key="unused", http_options={"base_url": endpoint.base_url})
        self.model = endpoint.model

    def ask(self, stream=False, history=None):
        contents = history or [{"role": "user", "parts": [{"text": "How many?"}]}]
        config = {"tools": [{"function_declarations": [{**TOOL, "parameters_json_schema": SCHEMA}]}]}
        options = {"model": self.model, "contents": contents, "config": config}
        models = self.client.models
        chunks = (
            list(models.generate_content_stream(**options))
            if stream
            else [models.generate_content(**options)]
        )
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        usage, reason = chunks[-1].usage_metadata, chunks[-1].candidates[0].finish_reason
        got = Received(
            text="".join(part.text or "" for part in parts if not part.thought),
            thinking="".join(part.text for part in parts if part.thought),
            calls=[
                (part.function_call.name, part.function_call.args) for part in parts if part.function_call
            ],
            ending=reason and reason.value,
            input=usage.prompt_token_count,
            output=(usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
            cached=usage.cached_content_token_count or 0,
            events=len(chunks),
        )
        results = [
            {"function_response": {"name": name, "response": {"output": "49"}}} for name, _ in got.calls
        ]
        self.continued = [*contents, {"role": "model", "parts": parts}, {"role": "user", "parts": results}]
        return got


class Bedrock:
    error = ClientError

    def __init__(self, endpoint):
        once = Config(retries={"total_max_attempts": 1})
        self.client = boto3.client(
            "bedrock-runtime", endpoint_url=endpoint.base_url, config=once, **endpoint.aws_options
        )
        self.model = endpoint.model

    def validated(self, shape, value):
        report = ParamValidator().validate(value, self.client.meta.service_model.shape_for(shape))
        assert not report.has_errors(), report.generate_report()
        return value

    def ask(self, stream=False, history=None):
        messages = history or [{"role": "user", "content": [{"text": "How many?"}]}]
        tools = {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]}
        options = {"modelId": self.model, "messages": messages, "toolConfig": tools}
        got = Received()
        if stream:
            events = self.client.converse_stream(**options)["stream"]
            events = [self.validated("ConverseStreamOutput", event) for event in events]
            blocks, got.events = self.blocks_of(events), len(events)
            reply = {
                key: value for event in events[-2:] for each in event.values() for key, value in each.items()
            }
        else:
            reply = self.client.converse(**options)
            del reply["ResponseMetadata"]
            blocks = self.validated("ConverseResponse", reply)["output"]["message"]["content"]
        got.text = "".join(block.get("text", "") for block in blocks)
        thoughts = [block["reasoningContent"] for block in blocks if "reasoningContent" in block]
        got.thinking = "".join(thought["reasoningText"]["text"] for thought in thoughts)
        calls = [
            block["toolUse"] for block in blocks if "toolUse" in block and "type" not in block["toolUse"]
        ]
        got.calls, got.ending = [(call["name"], call["input"]) for call in calls], reply.get("stopReason")
        if usage := reply.get("usage"):
            got.cached, got.output = usage["cacheReadInputTokens"], usage["outputTokens"]
            got.input = usage["inputTokens"] + got.cached + usage["cacheWriteInputTokens"]
        results = [{"toolResult": {"toolUseId": c["toolUseId"], "content": [{"text": "49"}]}} for c in calls]
        said = {"role": "assistant", "content": blocks}
        self.continued = [*messages, said, {"role": "user", "content": results}]
        return got

    @staticmethod
    def blocks_of(events):
        blocks, start, deltas = [], {}, []
        for event in events:
            if "contentBlockStart" in event:
                start = event["contentBlockStart"]["start"]
            elif "contentBlockDelta" in event:
                deltas += event["contentBlockDelta"]["delta"].items()
            elif "contentBlockStop" in event:
                kind, values = deltas[0][0], [value for _, value in deltas]
                if kind == "text":
                    block = "".join(values)
                elif kind == "toolUse":
                    block = {**start[kind], "input": json.loads("".join(each["input"] for each in values))}
                elif kind == "toolResult":
                    block = {**start[kind], "content": values[0]}
                else:
                    text = "".join(each.get("text", "") for each in values)
                    block = {"reasoningText": {"text": text, "signature": values[-1]["signature"]}}
                blocks.append({kind: block})
                deltas = []
        return blocks


SDKS = {
    "openai": Chat,
    "openai_responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
}
