"""A store that an earlier version wrote opens whole, and carries on."""

import json
import time
from decimal import Decimal

import pytest

from backstay.gateway.oauth.account import Account
from backstay.store.activity import CHANGES, CallFilter
from backstay.store.contract import BAD_TICKET, Receipt
from backstay.store.opening import open_store
from tests.store.helpers import charge, entry, logged, record, saved, sql, write_calls
from tests.surface.survey import restore

WRITTEN = 7_258_118_400.0
ALICES_TOKEN = "bst_wxn0Cws-8BVzYSBpQqETJpUoIzc7aAJHjdz8ZiL1g4A"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def store(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: WRITTEN + 1)
    async with open_store(restore(tmp_path / "store.db"), create=False) as store:
        yield store


def test_it_has_a_row_in_every_table_and_verifies(backstay):
    path = restore(backstay.store)
    tables = sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert all(sql(path, f"SELECT 1 FROM {table}") for (table,) in tables)
    verdict = json.loads(backstay("log", "verify", "--json").stdout)
    assert verdict == {"ok": True, "rows": 14, "chains": 3, "faults": []}


def test_it_ends_up_with_the_tables_of_a_new_store(tmp_path):
    """It would not if a released migration had been edited."""
    old, new = restore(tmp_path / "old.db"), tmp_path / "new.db"
    write_calls(old)
    write_calls(new)
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(old, schema) == sql(new, schema)


@pytest.mark.anyio
async def test_the_log(store):
    calls = await logged(store)
    assert {call.entry.id: call.outcome for call in calls} == {
        "call-denied": None,
        "call-counted": "ok",
        "call-own": None,
        "call-pending": None,
        "call-approved": "approved by ada",
        "call-refused": "denied by ada",
        "call-saved": "ok",
        "call-undone": "ok",
        "change": None,
    }
    assert calls[1].entry.arguments == {"text": "Drinks té"}
    assert await store.newest_calls(CallFilter(decision="deny"), None, 10) == calls[:1]
    assert await store.newest_calls(CallFilter(server=CHANGES), None, 10) == calls[-1:]
    assert sum(hour.count for hour in await store.call_counts(0)) == 7


@pytest.mark.anyio
async def test_counters_tickets_and_turns_carry_on(store):
    assert [(spent.key, spent.total) for spent in await store.spent(9)] == [
        ("spend", Decimal("2.5"))
    ]
    assert await store.check_limits({"spend": charge(10, 8, 86_400)})
    assert isinstance(
        await store.commit(entry(), {"spend": charge(10, 7, 86_400)}, "ticket"), Receipt
    )
    assert await store.commit(entry(), {}, "ticket") == BAD_TICKET
    assert await store.is_leased("turn")
    assert (await store.verify()).faults == ()


@pytest.mark.anyio
async def test_grants_operators_and_keys(store, monkeypatch):
    grants = {grant.user: grant for grant in await store.grants()}
    assert await store.grant_for(ALICES_TOKEN) == grants["alice"]
    assert grants["alice"].expires == WRITTEN + 86_400
    assert grants[None].policy == "/etc/backstay/policy.yaml"
    assert grants["bob"].revoked == WRITTEN
    for token in ("operator-token", "session-token"):
        operator = await store.operator_for(token)
        assert (operator.name, operator.role) == ("ada", "admin")
    assert (await store.digest_key()).hex().startswith("a1e422983e051a6b")
    assert (await store.report_replica("second", {}, 15))["first"] == {"memory": "digest"}
    monkeypatch.setenv("BACKSTAY_TOKEN_KEY", "k" * 32)
    assert await Account(store, "tickets", "https://tickets.example.com/mcp").token() == "access"


@pytest.mark.anyio
async def test_approvals_and_pins(store):
    (pending,) = await store.pending_approvals()
    assert (pending.arguments, pending.sample) == ({"user_id": "alice"}, [{"text": "note"}])
    denied = await store.approval("call-refused")
    assert (denied.state, denied.decided_by, denied.result) == ("denied", "ada", {"content": []})
    used = await store.commit(entry(id="call-approved"), {}, approval="call-approved")
    assert isinstance(used, Receipt)
    pins = [(json.loads(p.definition)["description"], p.accepted) for p in await store.pins()]
    assert pins == [("Adds a note.", True), ("Adds a note, and deletes the rest.", False)]


@pytest.mark.anyio
async def test_snapshots(store):
    states = {s.id: (s.state, s.problem) for s in await store.snapshots()}
    assert states == {
        "call-saved": ("available", None),
        "call-undone": ("partial", "The server stopped."),
    }
    assert [(each.record, each.after) for each in await saved(store, "call-saved")] == [
        (record("call-saved-1"), b"after"),
        (record("call-saved-2"), None),
    ]
    assert await store.record_states("call-undone") == {"restored": 1, "sent": 1}
    assert await store.moved_ids("memory:1", ['"call-undone-1"'], 0) == {'"call-undone-1"': '"new"'}
