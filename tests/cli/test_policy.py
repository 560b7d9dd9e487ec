import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from backstay.cli import main

POLICY = """\
version: "1"
default: deny
tools:
  pay:
    limits: [{counter: spend, window: day, max: 10, increment_from: args.amount}]
  wipe:
    bind: {args.user: "${caller.user}"}
    approval_if: [{conditions: [{path: affected, op: gt, value: 5}]}]
  checked: {validate: true}
  old:
    deny_if: [{conditions: [], on_deny: "Needs approval.\\e[2J"}]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(POLICY)
    Path("bad.yaml").write_text("version: 1\ndefalt: deny\n")
    Path("tools.json").write_text('{"tools": [{"name": "checked", "inputSchema": {}}]}')
    Path("sub").mkdir()


def run(*arguments):
    return CliRunner().invoke(main, ["policy", *arguments], catch_exceptions=False)


def run_cases(*cases, options=()):
    lines = [c if isinstance(c, str) else json.dumps({"policy": "../p.yaml", **c}) for c in cases]
    Path("sub/c.jsonl").write_bytes("\r\n".join(lines).encode("utf-16"))
    return run("test", "sub/c.jsonl", *options)


def test_warnings_alone_exit_0():
    result = run("check", "p.yaml")
    assert result.exit_code == 0
    assert "p.yaml:11: " in result.stdout and "action: require_approval" in result.stdout


def test_check_reports_every_file():
    result = run("check", "bad.yaml", "none.yaml", "p.yaml", "--json")
    assert result.exit_code == 2
    counts = [(len(r["errors"]), len(r["warnings"])) for r in json.loads(result.stdout)]
    assert counts == [(1, 0), (1, 0), (0, 1)]
    assert 'bad.yaml:2: unknown key "defalt". Did you mean "default"?' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "decision", "rule"),
    [
        (["pay", '{"amount": 10}'], "allow", ""),
        (["pay", '{"amount": 10.5}'], "deny", "/tools/pay/limits/spend"),
        (["wipe"], "approval", "/tools/wipe/approval_if/affected-gt"),
        (["wipe", '{"user": "ann"}', "--user", "ann", "--affected", "0"], "allow", ""),
        (["checked"], "deny", "/tools/checked/validate"),
        (["checked", "--tools", "tools.json"], "allow", ""),
    ],
)
def test_explain(arguments, decision, rule):
    result = run("explain", "p.yaml", *arguments, "--json")
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["decision"], answer["rule"]) == (0, decision, rule)
    assert list(answer) == ["decision", "rule", "reason"]


def test_reasons_cannot_drive_the_terminal():
    assert "reason: Needs approval.\\x1b[2J" in run("explain", "p.yaml", "old").stdout


@pytest.mark.parametrize("rest", [["{"], ["[]"], ['{"a":1,"a":2}'], ["--tools", "p.yaml"]])
def test_explain_refuses_bad_input(rest):
    result = run("explain", "p.yaml", "pay", *rest)
    assert (result.exit_code, result.stdout) == (2, "") and result.stderr


def test_each_case_starts_with_empty_counters():
    pay = {"tool": "pay", "arguments": {"amount": 5}}
    result = run_cases(
        {**pay, "repeat": 3, "expect": "deny"},
        "",
        {**pay, "repeat": 2, "expect": "allow"},
        {
            "tool": "wipe",
            "user": "a",
            "arguments": {"user": "a"},
            "affected": 6,
            "expect": "approval",
        },
        {"tool": "checked", "tools": "../tools.json", "expect": "allow"},
    )
    assert (result.exit_code, result.stdout) == (0, "4 passed, 0 failed\n")


def test_a_failed_case_exits_1():
    case = {"tool": "other", "expect": "allow"}
    assert (
        "c.jsonl:2: other: expected allow, got deny by (default deny)" in run_cases("", case).stdout
    )
    result = run_cases(case, options=["--json"])
    assert (result.exit_code, json.loads(result.stdout)["failures"][0]["line"]) == (1, 1)


def test_bad_cases_name_their_lines():
    good = {"tool": "pay", "expect": "deny"}
    result = run_cases(
        "{x", {"tool": "pay"}, {**good, "repeat": 0}, {**good, "policy": "../bad.yaml"}, "[]", good
    )
    assert result.exit_code == 2 and "bad.yaml:2: " in result.stderr
    assert [f"c.jsonl:{n}: " in result.stderr for n in range(1, 7)] == [True] * 5 + [False]
    assert "on one line" in run_cases("[", good, "]").stderr
    assert "no cases" in run_cases("").stderr
