"""One request through each provider's own SDK, as a loop around `Toolkit.answer` makes it."""

import json

QUERY = "Go."


class Chat:
    protocol = "openai"
    opening = {"role": "user", "content": QUERY}

    def __init__(self, endpoint):
        import openai

        self.client = openai.OpenAI(base_url=endpoint.base_url, api_key="unused", max_retries=0)
        self.model = endpoint.model

    def ask(self, messages, tools):
        return self.client.chat.completions.create(model=self.model, messages=messages, tools=tools)

    def stream(self, messages, tools):
        with self.client.chat.completions.stream(model=self.model, messages=messages, tools=tools) as stream:
            return stream.get_final_completion()

    def as_dict(self, reply):
        return reply.model_dump()


class Responses(Chat):
    protocol = "openai_responses"

    def ask(self, messages, tools):
        return self.client.responses.create(model=self.model, input=messages, tools=tools)

    def stream(self, messages, tools):
        with self.client.responses.stream(model=self.model, input=messages, tools=tools) as stream:
            return stream.get_final_response()


class Anthropic(Chat):
    protocol = "anthropic"

    def __init__(self, endpoint):
        import anthropic

        self.client = anthropic.Anthropic(base_url=endpoint.base_url, api_key="unused", max_retries=0)
        self.options = {"model": endpoint.model, "max_tokens": 100}

    def ask(self, messages, tools):
        return self.client.messages.create(messages=messages, tools=tools, **self.options)

    def stream(self, messages, tools):
        with self.client.messages.stream(messages=messages, tools=tools, **self.options) as stream:
            return stream.get_final_message()


class Gemini(Chat):
    protocol = "gemini"
    opening = {"role": "user", "parts": [{"text": QUERY}]}

    def __init__(self, endpoint):
        from google import genai

        self.client = genai.Client(api_key="unused", http_options={"base_url": endpoint.base_url})
        self.model = endpoint.model

    def ask(self, messages, tools):
        return self.client.models.generate_content(
            model=self.model, contents=messages, config={"tools": tools}
        )


class GeminiREST(Gemini):
    """Its dicts are the JSON of the REST API, in camel case."""

    def as_dict(self, reply):
        return json.loads(reply.model_dump_json(by_alias=True, exclude_none=True))


class Bedrock:
    protocol = "bedrock"
    opening = {"role": "user", "content": [{"text": QUERY}]}

    def __init__(self, endpoint):
        self.client, self.model = endpoint.bedrock_client(), endpoint.model

    def ask(self, messages, tools):
        return self.client.converse(modelId=self.model, messages=messages, toolConfig={"tools": tools})

    def as_dict(self, reply):
        return reply


SDKS = [Chat, Responses, Anthropic, Gemini, GeminiREST, Bedrock]
