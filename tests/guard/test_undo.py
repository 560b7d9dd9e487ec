import copy
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from backstay.guard.backend import BackendError
from tests.guard.host import drive
from tests.guard.server import RESTORES, answer, failure, profile
from tests.support.wire import text_of


@pytest.fixture(params=RESTORES)
def restore(request, host):
    host.configure(server_profile=profile(request.param))
    return request.param


def undo_id(result):
    return result["_meta"]["backstay/undo"]["id"]


def test_undo_brings_back_all_and_a_second_adds_none(host, server, restore):
    server.fill("alice", 101)
    before, texts = copy.deepcopy(server.rows), server.texts("alice")
    host.call("wipe")

    assert host.undo() == host.undo() == host.undo(force=True) == {"restored": 101}

    assert (server.texts("alice"), server.count("add")) == (texts, 101)
    (snapshot,) = host.snapshots()
    assert (snapshot.state, snapshot.fidelity) == ("undone", RESTORES[restore]["fidelity"])
    assert (server.rows == before) == (snapshot.fidelity == "exact")


def test_an_undo_follows_the_ids_that_earlier_ones_changed(host, server, restore):
    (id,) = server.fill("alice", 1)
    update = undo_id(host.call("update", {"id": id, "text": "edited"}))
    for _ in range(2):
        host.undo(undo_id(host.call("wipe")))
    assert host.undo(update) == {"restored": 1}
    assert server.texts("alice") == ["alice's 0"]


def test_a_record_that_changed_since_is_skipped_unless_forced(host, server):
    (id,) = server.fill("alice", 1)
    host.call("update", {"id": id, "text": "second"})
    server.rows[id]["text"] = "third"
    assert (host.undo(), host.snapshots()[0].state) == ({"changed": 1}, "partial")
    assert server.texts("alice") == ["third"]
    assert host.undo(force=True) == {"restored": 1}
    assert server.texts("alice") == ["alice's 0"]


def test_an_overwritten_record_that_was_deleted_since_stays_deleted(host, server):
    (id,) = server.fill("alice", 1)
    host.call("update", {"id": id, "text": "second"})
    server.rows.clear()
    assert (host.undo(), server.rows) == ({"changed": 1}, {})


@pytest.mark.parametrize("force", [False, True])
def test_an_id_that_another_user_took_is_never_written(host, server, force):
    ids = server.fill("alice", 3)
    host.call("wipe")
    bobs = {id: {"id": id, "text": "bob's", "metadata": {"user": "bob"}} for id in ids[1:]}
    server.rows["m2"] = bobs["m2"]

    def take_the_last_meanwhile(at):
        if at == "after server's add":
            server.rows["m3"] = bobs["m3"]

    assert host.undo(force=force, step=take_the_last_meanwhile) == {"restored": 1, "foreign": 2}
    assert server.texts("bob") == ["bob's", "bob's"]


def test_a_restore_that_failed_is_tried_again(host, server, restore):
    server.fill("alice", 2)
    host.call("wipe")
    server.instead["add"] = lambda _: failure("Full.")
    assert (host.undo(), host.snapshots()[0].state) == ({"failed": 2}, "failed")
    server.instead.clear()
    assert host.undo() == {"restored": 2}


@pytest.mark.parametrize("restore", ["same id", "marker"], indirect=True)
def test_a_restore_that_only_seemed_to_fail_is_found_again(host, server, restore):
    server.fill("alice", 2)
    host.call("wipe")
    server.instead["add"] = lambda a: server.honestly("add", a) and failure("Timed out.")
    host.undo()
    assert (host.undo(), server.count("add")) == ({"restored": 2}, 2)


def test_a_restore_of_unknown_outcome_is_sent_again_only_by_force(host, server, restore):
    def cut_off(arguments):
        raise BackendError("It stopped.")

    server.fill("alice", 1)
    host.call("wipe")
    server.instead["add"] = cut_off
    assert (host.undo(), host.snapshots()[0].problem) == ({"sent": 1}, "It stopped.")
    server.instead.clear()
    assert (host.undo(), server.rows) == ({"sent": 1}, {})
    assert host.undo(force=True) == {"restored": 1}


@pytest.mark.parametrize("restore", ["new id", "marker"], indirect=True)
def test_a_restore_that_the_server_dropped_does_not_count(host, server, restore):
    server.fill("alice", 1)
    host.call("wipe")
    server.instead["add"] = lambda _: answer({"ok": True})
    assert (host.undo(), host.snapshots()[0].state) == ({"sent": 1}, "partial")


def test_undos_at_once_of_two_snapshots_of_the_same_records_restore_them_once(
    host, server, restore
):
    server.fill("alice", 10)
    server.instead["delete"] = lambda _: failure("Busy.")
    ids = [undo_id(host.call("wipe"))]
    server.instead.clear()
    ids.append(undo_id(host.call("wipe")))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(host.undo, 2 * ids))
    assert len(server.rows) == server.count("add") == 10


def test_a_process_that_stalled_and_lost_its_turn_sends_no_more(host, server):
    host.configure(server_profile=profile("new id"))
    server.fill("alice", 3)
    id = undo_id(host.call("wipe"))

    def lose_the_leases(at):
        if at == "after server's add":
            with closing(sqlite3.connect(host.folder / "store.db")) as db, db:
                db.execute("DELETE FROM leases")

    assert host.undo(step=lose_the_leases) == {"restored": 1, "saved": 2}
    assert host.snapshots()[0].state == "running"
    assert (host.resume(id), server.count("add")) == ({"restored": 3}, 3)


@pytest.mark.parametrize("change", ["account", "tools", "profile", "no profile"])
def test_an_undo_lands_only_where_the_call_did(host, server, change):
    server.fill("alice", 1)
    host.call("wipe")
    if change == "account":
        host.location = "another account"
    elif change == "tools":
        server.arguments["add"]["tenant"] = "string"
    elif change == "profile":
        (host.folder / "profile.json").write_text(json.dumps(profile(restore=None)))
    else:
        (host.folder / "profile.json").unlink()
    assert (host.undo(), server.rows) == ({"saved": 1}, {})
    assert (host.snapshots()[0].state, bool(host.snapshots()[0].problem)) == ("failed", True)


def test_a_fault_of_our_own_ends_the_undo_and_quotes_no_record(host, server):
    server.fill("alice", 1)
    host.call("wipe")
    server.instead["get"] = lambda _: {}["secret"]
    host.undo()
    (snapshot,) = host.snapshots()
    assert snapshot.state == "failed"
    assert "secret" not in snapshot.problem


def test_a_purge_cancels_a_running_undo(host, server):
    server.fill("alice", 3)
    host.call("wipe")
    host.undo(step=lambda at: at == "after server's add" and drive(host.store.purge("alice")))
    assert server.count("add") == 1
    assert [c.outcome for c in host.log() if c.entry.tool == "backstay_undo"] == ["failed"]


def test_the_agents_tool_walks_back_through_its_own_calls(host, server):
    (id,) = server.fill("alice", 1)
    host.call("update", {"id": id, "text": "second"})
    host.call("delete", {"id": id})
    for tool, text in ("delete", "second"), ("update", "alice's 0"):
        said = text_of(host.call("backstay_undo"))
        assert said == f"Undo of {tool}: 1 record restored. Fidelity: exact."
        assert server.texts("alice") == [text]
    assert host.call("backstay_undo")["isError"]


def test_without_a_read_by_id_the_list_tells_what_is_there_already(host, server):
    plain = profile(remove=False)
    for part in ("get", "revert", "owner"):
        del plain["kinds"]["memory"][part]
    plain["tools"] = {name: plain["tools"][name] for name in ("add", "list", "wipe")}
    del plain["tools"]["list"]["records"]
    host.configure(server_profile=plain)
    server.fill("alice", 3)
    before = dict(server.rows)
    host.call("wipe")
    server.rows["m1"], server.rows["m2"] = before["m1"], {**before["m2"], "text": "edited"}
    assert host.undo() == {"present": 1, "changed": 1, "restored": 1}
    assert (server.count("add"), server.rows["m3"]) == (1, before["m3"])


def test_the_agents_tool_undoes_the_call_that_it_names_and_only_on_this_back_end(host, server):
    first, _ = [undo_id(host.call("delete", {"id": id})) for id in server.fill("alice", 2)]
    host.location = "another account"
    assert host.call("backstay_undo", {"id": first})["isError"]
    assert {snapshot.state for snapshot in host.snapshots()} == {"available"}
    host.location = "one account"
    assert not host.call("backstay_undo", {"id": first})["isError"]
    assert list(server.rows) == ["m1"]
