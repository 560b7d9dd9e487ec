"""The real agno-memorysync package, against a stand-in for its service."""

from copy import deepcopy
from unittest.mock import ANY

import pytest
from agno.db.schemas.memory import UserMemory
from agno.memory import MemoryManager
from agno_memorysync import AsyncMemorySyncDb, MemorySyncDb, MemorySyncMemoryOnlyError

from backstay.agno import Refused, forget_user_memories, protect, undo
from tests.agno.memorysync_api import MemorySyncApi
from tests.agno.world import CLEAR, managed

pytestmark = pytest.mark.parametrize("world", ["sqlite", "async-sqlite"], indirect=True)


@pytest.fixture
def api():
    with MemorySyncApi() as server:
        yield server
        server.shutdown()


@pytest.fixture
def db(api, world):
    kind = AsyncMemorySyncDb if world.is_async else MemorySyncDb
    made = kind(api_key="key", base_url=api.url, tenant_id="t", recall_timeout=60)
    for user in ("alice", "bob"):  # Its ids are each user's own.
        world.wait(made.upsert_user_memory(UserMemory(f"Of {user}", "m1", user_id=user)))
    return made


def test_a_clear_goes_through_its_own_forget_and_can_be_undone(api, db, world):
    manager = MemoryManager(db=db, clear_memories=True)
    agent, before = protect(world.agent(memory_manager=manager)), deepcopy(api.items)

    assert "successfully" in world.wait(agent.arun(CLEAR, user_id="alice")).content
    assert api.deletes == [("alice", None)]
    assert api.items == {"alice": {}, "bob": before["bob"]}
    assert world.wait(undo(db, user_id="alice")) == {"restored": 1}
    if world.is_async:  # This one cannot be given a time.
        before["alice"]["m1"]["value"]["updated_at"] = ANY
    assert api.items == before

    update = managed("update_memory", memory_id="m1", memory="Changed")
    assert "successfully" in world.wait(agent.arun(update, user_id="alice")).content
    assert world.wait(forget_user_memories(db, "alice")) == 1
    assert api.items == {"alice": {}, "bob": before["bob"]}


def test_its_memory_only_error_reaches_the_caller(db, world):
    db = protect(db)
    for call in (
        lambda: db.get_session("s"),
        lambda: db.get_learning("user_profile", "alice"),
        lambda: db.upsert_learning("x", "user_profile", {}, user_id="alice"),
        lambda: db.delete_learning("x"),
    ):
        with pytest.raises(MemorySyncMemoryOnlyError):
            world.wait(call())


def test_a_failed_read_is_not_taken_for_nothing_to_save(api, db, world):
    api.broken.add("list")
    with pytest.raises(Refused, match="could not be looked up"):
        world.wait(forget_user_memories(db, "alice"))
    assert api.deletes == []
