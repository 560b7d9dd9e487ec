"""The one decision function. It does no I/O, and reads no clock or counter."""

from msgspec.structs import replace

from backstay.policy.decision import Call, Decision
from backstay.policy.limits import charges
from backstay.policy.model import NO_RULES, Policy
from backstay.policy.rules import DENIED, Refused, Rule


def decide(policy: Policy | None, call: Call) -> Decision:
    if policy is None:
        return Decision("deny", "(no policy)", "No policy is set, so every call is refused.")
    try:
        return _decide(policy, call)
    except Refused as refused:
        rule, reason = refused.args
        return Decision("deny", rule, reason)
    except Exception as error:  # Its text could quote an argument, so only its type is given.
        reason = f"The policy could not be applied to this call ({type(error).__name__})."
        return Decision("deny", "(error)", reason)


def _decide(policy: Policy, call: Call) -> Decision:
    if policy.hides(call.tool):
        return Decision("deny", "(hidden)", DENIED)
    own, shared = policy.tools.get(call.tool, NO_RULES), policy.all_tools
    if own is NO_RULES and not policy.allows_unlisted:
        return Decision("deny", "(default deny)", DENIED)
    if objection := _first_objection(own.denials + shared.denials, call):
        return Decision("deny", *objection)
    for binding in own.bindings:
        call = replace(call, arguments=binding.apply(call.arguments, call.user))
    if objection := _first_objection(own.checks + shared.checks, call):
        return Decision("deny", *objection)
    due = charges(own.limits + shared.limits, call.arguments)
    # Every hold is tried, because a later one may find a wrong type, and a refusal outranks it.
    holds = [(rule.name, why) for rule in own.holds + shared.holds if (why := rule.objection(call))]
    if holds:
        return Decision("approval", *holds[0], call.arguments, due)
    return Decision("allow", "", "", call.arguments, due)


def _first_objection(rules: list[Rule], call: Call) -> tuple[str, str] | None:
    for rule in rules:
        if (reason := rule.objection(call)) is not None:
            return rule.name, reason
    return None
