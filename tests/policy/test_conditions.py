import operator
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import BadInput
from tests.policy.helpers import ask, entry, when


@pytest.mark.parametrize(
    ("op", "value", "holds", "fails", "unclear"),
    [
        ("eq", "1", Decimal("1.0"), 2, "1"),
        ("eq", "1", 1.0, 2, True),
        ("eq", "true", True, False, 1),
        ("eq", "[1, a]", [1, "a"], [1], ["1", "a"]),
        ("eq", "{k: 1}", {"k": 1}, {"k": 1, "j": 1}, {"K": 1}),
        ("eq", "9007199254740993", 2**53 + 1, 2**53, Decimal(2**53 + 1)),
        ("eq", "'${caller.user}'", "ann", "bob", 1),
        ("neq", "main", "Main", "main", ["main"]),
        ("in", "[usd, eur]", "eur", "USD", 1),
        ("in", "['${caller.user}', all]", "ann", "${caller.user}", 1),
        ("in", "[1, auto]", "auto", 2, "1"),
        ("not_in", "[1, 2]", 3, 2, "2"),
        ("lt", "10", Decimal("9.99"), 10, Decimal("9.9999999999999999999")),
        ("lte", "0.1", Decimal("0.1"), Decimal("0.11"), "0"),
        ("gt", "0", Decimal("1e999999"), 0, Decimal("1e-999999")),
        ("gte", "10", 10, 9, float("nan")),
        ("regex", "'^a+$'", "aa", "aa\n", ["aa"]),
        ("regex", "'(a+)+b'", "xab", "a" * 5000, 1),
        ("contains", "adm", "admin", "user", {"adm": 1}),
        ("contains", "admin", ["admin"], ["admins"], '["\\u0061dmin"]'),
        ("contains", "1", [0, 1], [], ["1"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_operators(op, value, holds, fails, unclear):
    expected = {
        "require": ["allow", "deny", "deny"],
        "deny_if": ["deny", "allow", "deny"],
        "approval_if": ["approval", "allow", "deny"],
    }
    for key, verdicts in expected.items():
        decisions = [ask(when(key, op, value), {"a": a}) for a in (holds, fails, unclear)]
        assert [decision.verdict for decision in decisions] == verdicts
        assert decisions[2].rule == f"/tools/t/{key}/args.a-{op}"


@pytest.mark.parametrize("arguments", [{}, {"a": None}])
@pytest.mark.parametrize(
    ("op", "value", "required", "denied"),
    [
        ("eq", "true", "deny", "allow"),
        ("gt", "1", "deny", "allow"),
        ("neq", "x", "deny", "deny"),
        ("not_in", "[x]", "deny", "deny"),
        ("exists", "true", "deny", "allow"),
        ("exists", "false", "allow", "deny"),
    ],
)
def test_missing_values(op, value, required, denied, arguments):
    assert ask(when("require", op, value), arguments).verdict == required
    assert ask(when("deny_if", op, value), arguments).verdict == denied


def test_the_schemas_default_stands_in_for_a_missing_value():
    schema = {"properties": {"a": {"default": 5}}}
    assert ask(when("deny_if", "gt", 1), schema=schema).verdict == "deny"
    assert ask(when("deny_if", "gt", 1), {"a": 0}, schema=schema).verdict == "allow"
    assert ask(when("deny_if", "neq", 5), schema=schema).verdict == "allow"
    assert ask(when("deny_if", "exists", "true"), schema=schema).verdict == "allow"
    assert ask(when("require", "gt", 1), schema=schema).verdict == "deny"


def test_nested_defaults():
    policy = when("deny_if", "eq", "true", "args.a.force")
    options = {"anyOf": [{"$ref": "#/$defs/O"}, {"type": "null"}], "default": {"force": False}}
    schema = {
        "properties": {"a": options},
        "$defs": {"O": {"properties": {"force": {"default": True}}}},
    }
    assert ask(policy, schema=schema).verdict == "allow"
    assert ask(policy, {"a": {}}, schema=schema).verdict == "deny"


def test_the_schema_is_asked_for_only_when_it_can_matter():
    assert not when("require", "gt", 1).needs_schema_for("t", {})
    assert not when("deny_if", "exists", "true").needs_schema_for("t", {})
    policy = when("deny_if", "gt", 1)
    assert policy.needs_schema_for("t", {}) and not policy.needs_schema_for("other", {})
    assert policy.needs_schema_for("t", {"a": None}) and not policy.needs_schema_for("t", {"a": 1})
    assert entry("validate: true").needs_schema_for("t", {"a": 1})


@pytest.mark.parametrize(
    "arguments",
    [
        {"A": {"s": 9}},
        {"a": {"s": 0, "\u017f": 9}},
        {"a": {"s\0": 9}},
        {"a": '{"s": 9}'},
        {"a": []},
    ],
)
def test_a_path_cannot_be_walked_round(arguments):
    policy = when("deny_if", "gt", 1, "args.a.s")
    assert ask(policy, {"a": {"s": 0, "other": 9}}).verdict == "allow"
    assert ask(policy, arguments).rule == "/tools/t/deny_if/args.a.s-gt"


def test_conditions_are_anded_but_any_wrong_type_refuses():
    conditions = "[{path: args.a, op: eq, value: usd}, {path: args.b, op: gt, value: 1}]"
    policy = entry(f"deny_if: [{{conditions: {conditions}, on_deny: Too much.}}]")
    assert ask(policy, {"a": "usd", "b": 2}).reason == "Too much."
    assert ask(policy, {"a": "eur", "b": 2}).verdict == "allow"
    assert ask(policy, {"a": "eur", "b": "2"}).reason == "Too much. (args.b must be a number.)"


def test_affected_and_caller():
    policy = when("approval_if", "gt", 10, "affected")
    verdicts = [ask(policy, affected=n).verdict for n in (0, 10, 11, None)]
    assert verdicts == ["allow", "allow", "approval", "approval"]
    assert ask(when("require", "lt", 10, "affected")).verdict == "deny"
    policy = when("require", "in", "[ann]", "caller.user")
    assert [ask(policy, user=user).verdict for user in ("ann", "bob")] == ["allow", "deny"]


def test_reasons_quote_no_value():
    for policy in when("deny_if", "eq", "hunter2"), when("require", "lt", 1):
        decision = ask(policy, {"a": "hunter2"})
        assert "args.a" in decision.reason and "hunter2" not in decision.reason


ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


@given(st.sampled_from(sorted(ORDERS)), st.integers(-9, 9), st.integers(0, 30))
def test_what_passes_holds_both_exactly_and_as_a_double(op, offset, places):
    number = Decimal(f"{100 * 10**places + offset}e-{places}")
    both = ORDERS[op](number, 100) and ORDERS[op](float(number), 100)
    assert (ask(when("require", op, 100), {"a": number}).verdict == "allow") == both


def test_before_the_look_up_only_the_rules_that_read_affected_wait():
    for key, op in (("require", "lt"), ("deny_if", "gt")):
        assert ask(when(key, op, 1, "affected"), counted=False).verdict == "allow"
        assert ask(when(key, op, 1), {"a": 2}, counted=False).verdict == "deny"


@pytest.mark.parametrize("text", [' ["a\\u0062"]', '["a\\u0062"] '])
def test_a_list_inside_text_cannot_hide_an_item_behind_spaces(text):
    assert "real list" in ask(when("deny_if", "contains", "ab"), {"a": text}).reason


def test_the_caller_is_filled_in_at_any_depth():
    policy = when("require", "eq", "{b: ['${caller.user}']}")
    verdicts = [ask(policy, {"a": {"b": [user]}}).verdict for user in ("ann", "bob", None)]
    assert verdicts == ["allow", "deny", "deny"]


def test_a_bound_is_told_to_the_agent():
    assert "args.a (at most 5)" in ask(when("require", "lte", 5), {"a": 6}).reason
    assert "args.a (left out)" in ask(when("require", "exists", "false"), {"a": 6}).reason


@pytest.mark.parametrize("path", ["args", "args.", "args.a..b", "other.a"])
def test_a_path_that_names_no_argument_does_not_load(path):
    with pytest.raises(BadInput, match=r"args\."):
        entry(f"limits: [{{counter: c, window: day, max: 1, increment_from: {path}}}]")
