"""What a limit charges, and the cap that a database may check in its place."""

from decimal import Decimal

import pytest

from backstay.errors import BadInput
from backstay.policy.limits import most_under
from tests.policy.helpers import ask, entry

CALLS = "{counter: c, window: day, max: 5}"
SPEND = "{counter: c, window: day, max: 3, increment_from: args.a}"


def test_the_short_form_refuses_the_call_after_its_last():
    policy = entry("rate_limit: {max: 2, window: minute}")
    assert ask(policy, repeat=2).verdict == "allow"
    over = ask(policy, repeat=3)
    assert over.rule == "/tools/t/rate_limit"
    assert over.reason == "This call would go over the limit of 2 per minute."


def test_a_spend_is_the_argument():
    policy = entry(f"limits: [{SPEND}]")
    assert ask(policy, {"a": 2}).charges[0].amount == 2
    assert ask(policy, {"a": 4}).reason.endswith("the limit of 3 per day for args.a.")
    unread = ask(policy, {"a": "2"})
    assert (unread.rule, unread.reason) == ("/tools/t/limits/c", "args.a must be a number.")


@pytest.mark.parametrize("limits", [f"{CALLS}, {SPEND}", f"{SPEND}, {CALLS}"])
def test_a_shared_counter_takes_the_largest_amount_and_the_lowest_cap(limits):
    (charge,) = ask(entry(f"limits: [{limits}]"), {"a": 2}).charges
    assert (charge.amount, charge.most) == (2, 3)


def test_only_a_plain_cap_is_left_to_the_database():
    assert most_under("lte", 3) == 3
    assert Decimal("2.999") < most_under("lt", 3) < 3
    for operator, bound in (("gt", 3), ("eq", 3), ("lte", Decimal("2.5")), ("lte", 10**30)):
        assert most_under(operator, bound) is None


@pytest.mark.parametrize(("most", "window"), [(0, 60), (10**30, 60), (1, 0), (1, 367 * 86400)])
def test_a_limit_that_cannot_be_counted_does_not_load(most, window):
    with pytest.raises(BadInput, match="must be"):
        entry(f"rate_limit: {{max: {most}, window: {window}}}")


@pytest.mark.parametrize(
    ("amount", "verdict"),
    [(0, "allow"), (Decimal("1e-31"), "deny"), (Decimal("0.10000000000000000001"), "deny")],
)
def test_an_amount_is_counted_exactly_or_refused(amount, verdict):
    assert ask(entry(f"limits: [{SPEND}]"), {"a": amount}).verdict == verdict


def test_a_counter_with_a_rule_that_is_no_cap_is_not_left_to_the_database():
    state = "[{path: state.t.n, op: lte, value: 5}, {path: state.t.n, op: neq, value: 2}]"
    policy = entry(f"rules: [{{conditions: {state}, state: {{counter: n, window: hour}}}}]")
    assert [charge.most for charge in ask(policy).charges] == [None]
