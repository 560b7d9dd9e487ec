"""A look-up finds every record, however the profile says that they are read."""

import pytest

from tests.guard.server import answer, profile
from tests.support.wire import decision_of, text_of

LIST = {"tool": "list", "arguments": {"user": "$.args.user"}, "pick": "$.result.rows[*]"}


def read_by(host, read, tool="wipe", **kind):
    own = profile()
    own["tools"][tool]["affects"] = [{"kind": "memory", "change": "delete", "read": read}]
    own["tools"][tool].pop("owner", None)
    own["kinds"]["memory"] |= kind
    host.configure(server_profile=own, isolate=False)


def deleted(server):
    return [arguments["id"] for _, arguments in server.writes()]


@pytest.mark.parametrize(
    ("by", "says_more"), [("number", False), ("offset", False), ("number", True)]
)
def test_every_page_is_read(host, server, by, says_more):
    def page(arguments):
        start = 2 * (arguments["cursor"] - 1) if by == "number" else arguments.get("cursor", 0)
        assert not (says_more and start >= len(rows))
        return answer({"rows": rows[start : start + 2], "more": start + 2 < len(rows)})

    pages = {"by": by, "argument": "cursor"} | ({"next": "$.result.more"} if says_more else {})
    read_by(host, {**LIST, "pages": pages})
    ids, rows = server.fill("alice", 5), list(server.rows.values())
    server.instead["list"] = page
    host.call("wipe", {"user": "alice"})
    assert deleted(server) == ids
    assert host.progress[0] == "Reading records."


def test_a_server_that_ignores_the_page_number_is_given_up_at_its_second_page(host, server):
    def first_page(arguments):
        assert len(server.received) <= 2
        return answer({"rows": [{"id": "m1"}]})

    read_by(host, {**LIST, "pages": {"by": "number", "argument": "cursor"}})
    server.instead["list"] = first_page
    assert "do not end" in text_of(host.call("wipe", {"user": "alice"}))


def test_empty_pages_between_full_ones_do_not_end_a_list(host, server):
    def page(arguments):
        n = int(arguments.get("cursor", 0))
        rows = [] if n % 15 < 14 else list(server.rows.values())[n // 15 :][:1]
        return answer({"rows": rows, "next": str(n + 1) if n < 29 else ""})

    ids = server.fill("alice", 2)
    server.instead["list"] = page
    host.call("wipe")
    assert deleted(server) == ids


def test_a_read_for_each_item_goes_on_past_one_that_is_missing(host, server):
    shape = {"id": "$.item", "text": "$.value.text", "metadata": "$.value.metadata"}
    get = {"tool": "get", "arguments": {"id": "$.item"}, "pick": "$.result", "missing": "No "}
    read_by(host, {**get, "each": "$.args.ids[*]", "as": shape}, "delete_many")
    server.fill("alice", 3)
    server.rows["m3"] = {**server.rows["m3"], "id": "not what it is known by"}
    host.call("delete_many", {"ids": ["m1", "unknown", "m3"]})
    assert deleted(server) == ["m1", "m3"]


def test_a_read_among_named_records_leaves_the_others_and_asks_once(host, server):
    read = {**LIST, "arguments": {"user": "$.user"}, "among": "$.args.ids[*]"}
    read_by(host, {**read, "each": "$.args.ids[*]"}, "delete_many")
    server.fill("alice", 3)
    host.call("delete_many", {"ids": [{"id": "m1"}, {"id": "m3"}]})
    assert [tool for tool, _ in server.received] == ["list", "delete", "delete", "list"]
    assert deleted(server) == ["m1", "m3"]


def test_few_records_that_are_too_large_to_save_are_refused(host, server, set_limit):
    set_limit("max_message_bytes", 2000)
    for id in server.fill("alice", 9):
        server.rows[id]["text"] = 1800 * "x"
    assert "more records than a snapshot may hold" in text_of(host.call("wipe"))
    del server.rows["m1"]
    assert decision_of(host.call("wipe")) is None


def test_pages_that_never_end_are_given_up_though_no_record_of_theirs_is_kept(
    host, server, set_limit
):
    def page(arguments):
        assert len(server.received) < 100
        return answer({"rows": [{"id": arguments["cursor"]}]})

    set_limit("max_snapshot_records", 2)
    read = {**LIST, "arguments": {}, "among": "$.args.ids[*]"}
    read_by(host, {**read, "pages": {"by": "number", "argument": "cursor"}}, "delete_many")
    server.instead["list"] = page
    assert "do not end" in text_of(host.call("delete_many", {"ids": [{"id": "m1"}]}))


@pytest.mark.parametrize(("content", "state"), [(["text"], "present"), ([], "changed")])
def test_only_the_fields_that_are_content_tell_whether_a_record_has_changed(
    host, server, content, state
):
    read_by(host, LIST, content=content)
    (id,), (row,) = server.fill("alice", 1), server.rows.values()
    host.call("wipe", {"user": "alice"})
    server.rows[id] = {**row, "last read": "today"}
    assert host.undo() == {state: 1}
