import pytest
from agno.tools.function import ToolResult

from backstay.agno import protect
from tests.agno.scripted import ask

EMAIL = "ann@example.com"


def text():
    return f"Write to {EMAIL}"


def record():
    return {"to": EMAIL}


def rich():
    return ToolResult(content=EMAIL)


def pieces():
    yield EMAIL


def failure():
    raise ValueError(EMAIL)


@pytest.mark.parametrize("world", ["sqlite", "async-sqlite"], indirect=True)
def test_the_model_sees_masks_in_whatever_a_tool_returns(world):
    tools = [text, record, rich, pieces, failure]
    policy = world.policy({each.__name__: {"redact": ["email"]} for each in tools})
    agent = protect(world.agent(tools=tools), policy=policy)
    for each in tools:
        seen = world.run(agent, ask(each.__name__)).content
        assert "[redacted]" in seen
        assert EMAIL not in seen
