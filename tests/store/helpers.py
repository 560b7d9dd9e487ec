import asyncio
import itertools
import os
import sqlite3
from contextlib import closing
from decimal import Decimal

from backstay.policy.decision import Charge
from backstay.store.contract import Entry
from backstay.store.opening import open_store

_numbers = itertools.count()


def entry(**fields):
    defaults = {
        "id": f"{os.getpid()}-{next(_numbers):08}",
        "server": "memory",
        "tool": "add",
        "user": "alice",
        "grant": None,
        "decision": "allow",
        "rule": "tools.add",
    }
    return Entry(**defaults | fields)


def charge(most, amount=1, window=60, rule="limit"):
    def objection(total):
        return (rule, f"{total} is too much.") if total > Decimal(most) else None

    return Charge("counter", "grant", window, Decimal(amount), objection)


async def logged(store, after=0):
    return [call async for call in store.calls(after)]


def with_store(location, action):
    """Open the store, await `action(store)`, and close it again."""

    async def act():
        async with open_store(str(location)) as store:
            return await action(store)

    return asyncio.run(act())


def write_calls(location, *calls):
    """Log each entry and its outcomes, in a chain of their own."""

    async def write(store):
        for call, *outcomes in calls:
            await store.commit(call, {})
            for outcome in outcomes:
                store.finish(call.id, outcome)

    with_store(location, write)


def sql(path, *statements):
    """Go behind the store's back, and return the rows of the last statement."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]
