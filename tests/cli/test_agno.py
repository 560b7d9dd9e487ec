import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from backstay.cli import main

UNSAFE = "from agno.agent import Agent\n\nAgent(name='é', enable_agentic_memory=True)\n"
MANUAL = Path(__file__).parents[2] / "docs" / "agno.md"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content=UNSAFE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def audit(*arguments):
    return CliRunner().invoke(main, ["agno", "audit", *arguments], catch_exceptions=False)


def places(result):
    return [(Path(f["file"]).as_posix(), f["line"]) for f in json.loads(result.stdout)["findings"]]


def test_the_manual_shows_the_real_output():
    section = MANUAL.read_text("utf-8").partition("## Audit the source")[2]
    source, session = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    write("app.py", source)
    result = audit("app.py")
    assert (result.exit_code, result.stdout) == (1, session.partition("\n")[2])


def test_clean_source_exits_0_and_is_not_run():
    write("app.py", "open('ran', 'w')\npattern = '\\d'\n")
    result = audit("app.py", "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout) == {"files": 1, "findings": [], "errors": []}
    assert not Path("ran").exists()


def test_a_folder_is_walked_once_without_other_peoples_code():
    for name in ("app/a.py", "app/b/B.PY", "app/notes.txt", ".git/x.py", "env/lib/x.py"):
        write(name)
    write("env/pyvenv.cfg", "")
    assert places(audit(".", "app/a.py", "--json")) == [("app/a.py", 3), ("app/b/B.PY", 3)]


@pytest.mark.parametrize(
    "content",
    [
        UNSAFE.encode("utf-8-sig"),
        UNSAFE.replace("\n", "\r\n").encode("utf-16"),
        UNSAFE.encode("utf-16-be"),
        UNSAFE.replace("\n", "\r"),
        ("# coding: latin-1\n" + UNSAFE.replace("\n\n", "\n")).encode("latin-1"),
        ("# coding: latin-1\n" + UNSAFE.replace("\n\n", "\n")).encode("utf-16"),
    ],
    ids=["bom", "utf-16", "utf-16-be", "cr", "coding", "utf-16 with coding"],
)
def test_any_way_of_saving_gives_the_same_finding(content):
    write("app.py", content)
    assert places(audit("app.py", "--json")) == [("app.py", 3)]


BAD_FILES = {
    "syntax": ("x = 1\ndef (:\n", r"bad.py:2: Python 3.\d+ cannot parse this: invalid syntax"),
    "undeclared encoding": (UNSAFE.encode("latin-1"), r"bad.py:3: .*utf-8"),
    "unknown encoding": ("# coding: nope\n", r"bad.py:1: .*nope"),
    "null": ("x = 1 + 2\0", r"bad.py:1: .*null bytes"),
    "brackets": ("(" * 5000, r"bad.py:1: .*too many nested"),
    "long chain": ("x = 1" + " + 1" * 100_000, "bad.py: the code is nested too deeply"),
    "huge": ("#" * (4 * 2**20 + 1), "bad.py: the file is over 4194304 bytes"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_exits_2_and_the_others_are_audited(case):
    content, message = BAD_FILES[case]
    write("bad.py", content)
    write("good.py")
    result = audit(".", "--json")
    assert result.exit_code == 2
    assert re.match(message, result.stderr)
    assert json.loads(result.stdout)["errors"] == result.stderr.splitlines()
    assert places(result) == [("good.py", 3)]


@pytest.mark.parametrize(
    ("path", "message"),
    [("gone.py", "cannot read the file"), ("empty", "no Python files"), ("n.ipynb", "notebook")],
)
def test_a_path_with_nothing_to_audit_is_not_called_clean(path, message):
    Path("empty").mkdir()
    write("n.ipynb", "{}")
    result = audit(path)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_file_name_cannot_drive_the_terminal():
    write("a\u202e.py")
    assert audit(".").stdout.startswith("a\\u202e.py:3:")
