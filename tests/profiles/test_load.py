import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema_rs
import pytest

from backstay.documents import Node, read_document
from backstay.errors import BadInput
from backstay.policy.load import load_policy
from backstay.profiles.load import bundled_names, load_profile

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "memory_profile.yaml"
PACKAGE = files("backstay.profiles")
SCHEMA = json.loads((PACKAGE / "profile.schema.json").read_text())
PROFILES = [EXAMPLE, *(PACKAGE / "bundled" / f"{name}.yaml" for name in bundled_names())]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('version: "1"', 'version: "2"', "Upgrade"),
        ("shared: true", "shraed: true", 'Did you mean "shared"'),
        ("shared: true", "users: (a", "not a regular expression"),
        ("shared: true", "settle: soon", "not a duration"),
        ("tool: get_memory", "tool: get_memroy", 'Did you mean "get_memory"'),
        ("pick: $.result\n", "pick: result\n", "a path starts with"),
        ("pick: $.result\n", "pick: $.record\n", "$.record has no value here"),
        ("pick: $.result\n", "pick: $.result[?\n", "not JSONPath"),
        ("pick: $.result\n", "pick: $.result[?match(@.a, '(b')]\n", "not JSONPath"),
        ("pick: $.result\n", "pick: $.result[?search(@.a, '[b')]\n", "not JSONPath"),
        ("pick: $.result\n", "pick: $.result[0] | $.id\n", "joins several paths"),
        ("fidelity: exact", "fidelity: perfect", "same_content"),
        ("bind: [args.user_id]", "bind: [args.user]", "not among this tool's"),
        ("bind: [args.user_id]", "bind: [user_id]", 'looks like "args.name"'),
        ("overwrite, ids: $.args.id", "overwrite, ids: $.args.memory_id", "not among this tool's"),
        ("overwrite, ids: $.args.id", "overwrite, ids: \"$.args['ID']\"", "not among this tool's"),
        ("{id: $.id}", "{id: $.args.di}", "not among any tool's"),
        ("scope: {bind: [args.user_id]}", "scope: {}", "the scope is empty"),
        ("{kind: memory, ids", "{kind: note, ids", 'not under "kinds"'),
        ("overwrite, ids: $.args.id", "overwrite", 'either "ids" or "read"'),
        (", next: $.result.next_cursor", "", 'needs "next"'),
        ("limit: integer", "limit: int", "unknown value"),
    ],
)
def test_a_broken_profile_gets_file_line_and_cause(tmp_path, old, new, cause):
    text = EXAMPLE.read_text()
    line = text[: text.index(old)].count("\n") + 1
    (tmp_path / "broken.yaml").write_text(text.replace(old, new, 1))
    (tmp_path / "p.yaml").write_text('version: "1"\ndefault: deny\nprofile: broken.yaml')
    with pytest.raises(BadInput, match=rf"broken.yaml:{line}: .*{re.escape(cause)}"):
        load_policy(tmp_path / "p.yaml")


@pytest.mark.parametrize("file", PROFILES, ids=lambda file: file.name)
def test_the_editors_schema_accepts_each_profile(file):
    jsonschema_rs.validate(SCHEMA, read_document(file).value)


def closed_maps(schema):
    if isinstance(schema, dict) and schema.get("additionalProperties") is False:
        yield frozenset(schema["properties"]), frozenset(schema.get("required", ()))
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from closed_maps(inner)


def test_the_editors_schema_and_the_guide_have_the_loaders_keys(monkeypatch):
    asked, fields = set(), Node.fields

    def watched(node, *allowed, required=()):
        asked.add((frozenset((*allowed, *required)), frozenset(required)))
        return fields(node, *allowed, required=required)

    monkeypatch.setattr(Node, "fields", watched)
    for file in PROFILES:
        load_profile(str(file))

    assert set(closed_maps(SCHEMA)) == asked
    guide = (ROOT / "docs" / "profiles.md").read_text(encoding="utf-8")
    assert {key for keys, _ in asked for key in keys if f"`{key}`" not in guide} == set()


def test_the_guide_quotes_the_example():
    guide = (ROOT / "docs" / "profiles.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```yaml\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    examples = EXAMPLE.read_text() + EXAMPLE.with_name("memory-policy.yaml").read_text()
    assert blocks
    assert [block for block in blocks if block not in examples] == []


def test_an_undo_that_writes_to_an_owned_id_needs_a_way_to_read_it(tmp_path):
    text = re.sub(r"    get:\n(      .*\n)+", "", EXAMPLE.read_text())
    (tmp_path / "blind.yaml").write_text(text)
    with pytest.raises(BadInput, match=r"blind.yaml:\d+: .*changed hands"):
        load_profile(str(tmp_path / "blind.yaml"))
