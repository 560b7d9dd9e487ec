import re
import shlex
from importlib.resources import files
from pathlib import Path

import jsonschema_rs
import pytest
from click.testing import CliRunner

from backstay.cli import main
from backstay.documents import read_document
from backstay.policy.load import TOOL_KEYS, TOP_KEYS, load_policy
from backstay.policy.operators import OPERATORS

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def editors_schema():
    return read_document(files("backstay.policy") / "policy.schema.json").value


@pytest.mark.parametrize("page", ["policy.md", "migrating.md"])
def test_examples(page, editors_schema, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "yaml"):
        path = Path(text.split()[1])  # The first line is a comment that names the file.
        path.write_text(text)
        assert load_policy(path).warnings == ()
        jsonschema_rs.validate(editors_schema, read_document(path).value)
    Path("cases.jsonl").write_text("".join(blocks(page, "jsonl")))
    runs = "".join(blocks(page, "console")).split("$ backstay ")[1:]
    assert runs
    for run in runs:
        command, output = run.split("\n", 1)
        result = CliRunner().invoke(main, shlex.split(command))
        assert (result.exit_code, result.output) == (0, output)


def test_the_reference_names_every_key_and_operator():
    text = (DOCS / "policy.md").read_text(encoding="utf-8")
    words = {*TOP_KEYS, *TOOL_KEYS, *OPERATORS} - {"rules"}
    assert {word for word in words if f"`{word}`" not in text} == set()
