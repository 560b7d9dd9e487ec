"""Agno on SQLite, with and without protect"""

import time
from functools import partial

from benchmarks.report import Failed, ratio

MEMORIES = 10  # A user.


def measure(rig):
    from agno.db.schemas.memory import UserMemory
    from agno.db.sqlite import SqliteDb

    from backstay.agno import protect

    folder = rig.folder()
    plain, own = (SqliteDb(db_file=str(folder / "agno.db")) for _ in range(2))
    plain.upsert_memories(
        [
            UserMemory(f"Fact {n}", f"{user}-{n}", user_id=f"user{user}")
            for user in range(100)
            for n in range(MEMORIES)
        ]
    )
    guarded = protect(own, store=folder / "store.db")

    def read_all(db):
        return len(db.get_user_memories(user_id="user7")) == MEMORIES

    def read_one(db):
        return db.get_user_memory("7-1", user_id="user7").memory == "Fact 1"

    def add(db):
        return db.upsert_user_memory(UserMemory("New", user_id="writer"))

    for label, work, calls, target in (
        ("Reading a user's memories", read_all, 2000, {"at_most": 1.5}),
        ("Reading one memory", read_one, 2000, {"at_most": 1.5}),
        ("Adding a memory", add, 200, {}),
    ):
        calls = rig.size(calls, quick=calls // 4)
        ours, theirs = rig.in_turns(*(partial(cpu, work, db, calls) for db in (guarded, plain)))
        yield ratio(f"{label}, CPU", ours, theirs, "µs", **target)


def cpu(work, db, calls):
    start = time.process_time()
    if not all(work(db) for _ in range(calls)):
        raise Failed("The db gave a wrong answer.")
    return (time.process_time() - start) / calls * 1e6
