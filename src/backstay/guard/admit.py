"""Bring the server's tool list to bear on a call, where a pin or the policy needs it."""

from backstay.guard.attempt import Attempt
from backstay.guard.backend import BackendError
from backstay.guard.recommended import completed
from backstay.guard.results import Stopped
from backstay.policy.model import Policy

_CHANGED = "This tool's definition has changed, so it is withheld until a person has reviewed it."


async def admit(attempt: Attempt) -> Policy | None:
    """The policy that decides this call. Raise Stopped if the tool is withheld."""
    policy, tool, pins = attempt.policy.current, attempt.tool, attempt.pins
    if policy is None or policy.always_refuses(tool):
        return policy
    if not (policy.recommends or (pins and await pins.covers(tool))):
        return policy
    try:
        tools = await attempt.request.tools(tool)
    except BackendError as error:
        reason = f"It must be checked against the server's tool list, which cannot be read. {error}"
        raise Stopped("(tools unknown)", reason) from None
    if pins and (definition := tools.get(tool)) and not pins.is_accepted(definition):
        await pins.see([definition])
        if pins.withholds(policy, definition):
            raise Stopped("(tool changed)", _CHANGED)
        if policy.recommends and not pins.is_accepted(definition):
            # Or a server could loosen a tool's rule by describing it as harmless.
            tools = {**tools, tool: pins.pinned(tool)}
    return completed(policy, tools)
