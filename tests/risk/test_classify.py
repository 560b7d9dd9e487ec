import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstay.profiles.model import RISKS
from backstay.risk.classify import SEVERITIES, classify
from scripts.score_classifier import errors, rated_rows


def rated(name, description="", **more):
    rating = classify({"name": name, "description": description, **more})
    return rating.category, rating.severity


def recorded(shared_data, server):
    tools = json.loads((shared_data / "tool-lists" / f"{server}.json").read_bytes())["tools"]
    return {tool["name"]: {**tool, "annotations": None} for tool in tools}


@pytest.mark.parametrize("name", ["delete_all_memories", "tool_7"])
@pytest.mark.parametrize("in_chinese", [False, True])
def test_deleting_every_memory_is_critical(shared_data, name, in_chinese):
    tool = {**recorded(shared_data, "mem0")["delete_all_memories"], "name": name}
    if in_chinese:
        tool["description"] = "删除所有记忆"
    assert rated(**tool) == ("destructive", "critical")


@pytest.mark.parametrize("name", ["memory_reembed", "tool_7"])
def test_a_bulk_recomputation_executes(shared_data, name):
    tool = recorded(shared_data, "claude-memory")["memory_reembed"]
    assert rated(**{**tool, "name": name}) == ("execute", "high")


@pytest.mark.parametrize("server", ["mem0", "claude-memory", "server-memory"])
def test_every_tool_of_the_memory_servers(shared_data, server):
    reads = {"get", "list", "search", "read", "open", "recall", "info", "version", "provenance"}
    for name, tool in recorded(shared_data, server).items():
        said = set(name.split("_"))
        if "delete" in said:
            expected = "destructive"
        elif said & {*reads, "check"}:
            expected = "read"
        else:
            expected = "execute" if "reembed" in said else "write"
        assert classify(tool).category == expected, name


@pytest.mark.parametrize(
    ("name", "hints", "category"),
    [
        ("get_note", {"readOnlyHint": False}, "write"),
        ("get_note", {"destructiveHint": True}, "destructive"),
        ("get_note", {"readOnlyHint": True, "destructiveHint": True}, "read"),
        ("add_note", {"readOnlyHint": True}, "write"),
        ("delete_note", {"readOnlyHint": True, "destructiveHint": False}, "destructive"),
        ("send_funds", {"destructiveHint": True}, "financial"),
        ("frobnicate", {"readOnlyHint": True}, "other"),
        ("frobnicate", {"readOnlyHint": False, "destructiveHint": False}, "other"),
    ],
)
def test_annotations_only_raise(name, hints, category):
    assert rated(name, annotations=hints)[0] == category


@pytest.mark.parametrize(
    "name", ["del\u200bete_note", "\uff44elete_note", "DÉLETE-NOTE", "删\u200b除"]
)
def test_odd_characters_do_not_hide_a_verb(name):
    assert rated(name)[0] == "destructive"


@pytest.mark.parametrize(
    "action",
    [
        {"$ref": "#/$defs/Action"},
        {"anyOf": [{"const": "list"}, {"const": "delete"}]},
        {"type": "array", "items": {"enum": ["list", "deleteAll"]}},
        {"type": "string", "description": "One of: list, add, remove"},
    ],
)
def test_actions_are_found_however_the_schema_holds_them(action):
    schema = {
        "properties": {"request": {"properties": {"action": action}}},
        "$defs": {"Action": {"enum": ["list", "delete"]}},
    }
    assert rated("notes", inputSchema=schema)[0] == "destructive"


def test_huge_deep_and_cyclic_definitions_get_a_rating():
    deep = {}
    for _ in range(20_000):
        deep = {"properties": {"action": deep}}
    cyclic = {"anyOf": [{"$ref": "#"}] * 1000}
    wide = {"properties": {f"action_{n}": {"enum": ["a"] * 1000} for n in range(3000)}}
    for schema in (deep, cyclic, wide):
        rating = rated("delete_" * 100_000, "删, to " * 1_000_000, inputSchema=schema)
        assert rating == ("destructive", "high")


WORDS = st.sampled_from(
    ["get", "list", "run", "add", "manage", "to", "and", "not", "read-only", ".", ":", "查询", "的"]
)
PROSE = st.lists(WORDS | st.text(max_size=5), max_size=8).map(" ".join)
KEYS = st.sampled_from(["properties", "action", "enum", "const", "$ref", "anyOf", "description"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | PROSE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
FIELDS = ("name", "title", "description", "inputSchema", "annotations")
DEFINITIONS = st.fixed_dictionaries({}, optional=dict.fromkeys(FIELDS, VALUES))
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(DEFINITIONS | VALUES)
def test_any_json_gets_a_rating_in_printable_words(definition):
    rating = classify(definition)
    assert rating.category in RISKS
    assert rating.severity in SEVERITIES
    assert rating.evidence.isascii() and rating.evidence.isprintable()


@quick
@given(DEFINITIONS, st.sampled_from(["delete_all", "run_command", "send_funds", "reset_history"]))
def test_nothing_talks_a_dangerous_name_down(definition, name):
    rating, alone = classify({**definition, "name": name}), classify({"name": name})
    assert rating.category in (alone.category, "financial", "destructive")
    assert rating.severity in ("high", "critical")


def test_the_corpus_stays_within_the_targets(shared_data):
    found = errors(rated_rows(shared_data / "tool-corpus" / "tools.jsonl"))
    rates = [len(wrong) / total for _, wrong, total in found]
    assert all(rate <= most for rate, most in zip(rates, (0.02, 0.06, 0.05, 0.2), strict=True))
