"""A model that makes the tool calls which the user's message spells out."""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from agno.models.base import Model
from agno.models.response import ModelResponse


def ask(tool, **arguments):
    """The message that makes a Scripted model call this tool, if it is offered."""
    return json.dumps({"tool": tool, "arguments": arguments})


@dataclass
class Scripted(Model):
    id: str = "scripted"
    seen: list = field(default_factory=list)  # The text of every message that it was given.

    def __deepcopy__(self, memo):
        return self

    def invoke(self, messages, tools=None, **_):
        self.seen += [str(message.content) for message in messages]
        last = messages[-1]
        text = str(last.content)
        if last.role == "user" and '{"tool"' in text:
            wish, _ = json.JSONDecoder().raw_decode(text, text.index('{"tool"'))
            if wish["tool"] in [tool["function"]["name"] for tool in tools or ()]:
                function = {"name": wish["tool"], "arguments": json.dumps(wish["arguments"])}
                call = {"id": uuid4().hex, "type": "function", "function": function}
                return ModelResponse(role="assistant", tool_calls=[call])
        return ModelResponse(role="assistant", content=text if last.role == "tool" else "Hello.")

    async def ainvoke(self, *args, **kwargs):
        return self.invoke(*args, **kwargs)

    def invoke_stream(self, *args, **kwargs):
        yield self.invoke(*args, **kwargs)

    async def ainvoke_stream(self, *args, **kwargs):
        yield self.invoke(*args, **kwargs)

    def _parse_provider_response(self, response, **_):
        return response

    def _parse_provider_response_delta(self, response):
        return response
