import subprocess

import pytest

from tests.support.outside import EXAMPLE_SERVER, start_http_upstream
from tests.support.wire import HttpClient, StdioClient, text_of


@pytest.fixture(params=["stdio", "http"])
def server(request, backstay, tmp_path):
    command = [*EXAMPLE_SERVER, tmp_path / "memories.db"]
    if request.param == "http":
        return HttpClient(start_http_upstream(backstay, command)).initialize()
    process = backstay.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return StdioClient(process).initialize()


def use(server, tool, **arguments):
    result = server.call(tool, **arguments)
    assert not result.get("isError"), result
    return result["structuredContent"]


def test_a_memory_is_changed_deleted_and_brought_back_exactly(server):
    memory = use(server, "add_memory", user_id="alice", text="Drinks tea")
    assert use(server, "search_memories", user_id="alice", query="TEA")["memories"] == [memory]
    assert use(server, "search_memories", user_id="bob", query="tea")["memories"] == []
    assert "already has that id" in text_of(server.call("add_memory", **memory))

    assert use(server, "update_memory", id=memory["id"], text="null") == {**memory, "text": "null"}
    assert use(server, "delete_memory", id=memory["id"]) == {"deleted": 1}
    assert "No memory has that id" in text_of(server.call("get_memory", id=memory["id"]))

    use(server, "add_memory", **memory)
    assert use(server, "get_memory", id=memory["id"]) == memory


@pytest.mark.parametrize("server", ["stdio"], indirect=True)
def test_pages_and_wipes_cover_one_user(server):
    saved = [
        use(server, "add_memory", user_id=user, text=str(number))
        for number in range(4)
        for user in ("alice", "bob")
    ]

    first = use(server, "list_memories", user_id="alice", page_size=2)
    last = use(server, "list_memories", user_id="alice", page_size=2, cursor=first["next_cursor"])
    assert first["memories"] + last["memories"] == saved[::2]
    assert last["next_cursor"] is None
    assert server.call("list_memories", user_id="alice", page_size=1001)["isError"]
    assert server.call("list_memories", user_id="alice", cursor="soon")["isError"]

    assert use(server, "delete_all_memories", user_id="alice") == {"deleted": 4}
    assert use(server, "list_memories", user_id="bob")["memories"] == saved[1::2]
