"""What the agent is told when its call does not go through."""

from backstay.protocol.strict_json import Json
from backstay.store.contract import Refusal


def refused(refusal: Refusal) -> Json:
    """A normal tool result, so that the model reads the reason and the client carries on."""
    text = f"Backstay refused this call. {refusal.reason}"
    decision: Json = {"decision": "deny", "rule": refusal.rule}
    if refusal.retry_after is not None:
        text += f" Try again in {refusal.retry_after} seconds."
        decision["retry_after"] = refusal.retry_after
    return {
        "content": [{"type": "text", "text": text}],
        "isError": True,
        "_meta": {"backstay/decision": decision},
    }
