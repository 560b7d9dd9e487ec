"""In front of the real mem0-mcp-server. The hosted API behind it is a stand-in."""

import json

import pytest

from tests.support.outside import Mem0
from tests.support.waiting import wait_clear_of_window_edge
from tests.support.wire import decision_of, text_of

POLICY = """\
version: "1"
default: allow
tools:
  delete_all_memories:
    {}
"""


@pytest.fixture
def mem0(backstay):
    return Mem0(backstay)


def test_a_denied_wipe_gives_its_reason_and_leaves_the_memories(backstay, protect, mem0):
    rule = "action: deny\n    reason: Wiping needs an administrator."
    policy = backstay.write("mem0.yaml", POLICY.format(rule))
    session = protect(mem0.command, policy, mem0.env)("alice")
    texts = ["Drinks green tea", "Lives in Oslo"]
    for text in texts:
        session.call("add_memory", text=text, user_id="alice")

    result = session.call("delete_all_memories", user_id="alice")

    assert result["isError"] is True
    assert "Wiping needs an administrator." in text_of(result)
    assert sorted(memory["memory"] for memory in mem0.memories("alice")) == texts
    listed = session.call("get_memories", filters={"user_id": "alice"})
    assert json.loads(text_of(listed))["count"] == 2


def test_a_rate_limit_gives_each_agent_session_ten(backstay, protect, mem0):
    policy = backstay.write("mem0.yaml", POLICY.format("rate_limit: {max: 10, window: 60}"))
    connect = protect(mem0.command, policy, mem0.env)
    sessions = [connect("alice"), connect("alice")]
    wait_clear_of_window_edge(needed=15)

    for session in sessions:
        for _ in range(10):
            session.call("add_memory", text="Drinks green tea", user_id="alice")
            assert decision_of(session.call("delete_all_memories", user_id="alice")) is None
            assert mem0.memories("alice") == []
        session.call("add_memory", text="Lives in Oslo", user_id="alice")
        refused = session.call("delete_all_memories", user_id="alice")
        assert 0 < decision_of(refused)["retry_after"] <= 60
        assert len(mem0.memories("alice")) == 1
