"""Dry runs: the real decision function, with counters that start empty and live in memory."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from msgspec import Struct

from backstay.documents import Node, decode, parse_json, read_bytes
from backstay.errors import BadInput
from backstay.policy.decide import decide
from backstay.policy.decision import Call, Decision
from backstay.policy.load import load_policy
from backstay.policy.model import Policy
from backstay.policy.report import Report

DEFAULT_USER = "user"
_MOST_REPEATS = 1_000_000


class Case(Struct, frozen=True):
    line: int
    policy: Policy
    call: Call
    repeat: int
    expect: str


def simulate(policy: Policy, call: Call, repeat: int = 1) -> Decision:
    """The fate of the last of `repeat` equal calls in one window."""
    decision = decide(policy, call)
    # Nobody approves a held call here, so it spends nothing.
    for count in range(1, (repeat if decision.verdict == "allow" else 1) + 1):
        for charge in decision.charges:
            if objection := charge.objection(charge.amount * count):
                return Decision("deny", *objection)  # It spent nothing, so the rest fare the same.
    return decision


def read_cases(path: Path) -> list[Case]:
    report, cases = Report(), []
    load = cache(load_policy)
    for line, text in enumerate(decode(read_bytes(path), str(path)).split("\n"), 1):
        if text.strip():
            with report.collecting():
                cases.append(_case(parse_json(text, str(path), line), path.parent, load))
    report.raise_errors()
    if not cases:
        raise BadInput(f"{path}:1: the file has no cases.")
    return cases


def _case(node: Node, folder: Path, load: Callable[[Path], Policy]) -> Case:
    optional = ("arguments", "repeat", "user", "affected", "why")
    fields = node.fields(*optional, required=("policy", "tool", "expect"))
    given = {key: each for key, each in fields.items() if each.value is not None}
    repeat = given["repeat"].integer() if "repeat" in given else 1
    if not 1 <= repeat <= _MOST_REPEATS:
        raise node.error(f'"repeat" must be from 1 to {_MOST_REPEATS}.')
    affected = given["affected"].integer() if "affected" in given else None
    if affected is not None and affected < 0:
        raise node.error('"affected" cannot be negative.')
    arguments = given["arguments"].entries() if "arguments" in given else {}
    call = Call(
        fields["tool"].text(),
        {key: each.value for key, each in arguments.items()},
        given["user"].text() if "user" in given else DEFAULT_USER,
        affected=affected,
    )
    expect = fields["expect"].choice("allow", "deny", "approval")
    policy_path = folder / fields["policy"].text()
    try:
        policy = load(policy_path)
    except BadInput as error:
        raise BadInput(f"{node.locate('its policy does not load.')}\n{error}") from None
    return Case(node.line, policy, call, repeat, expect)
