"""The tool with which an agent undoes its own user's calls."""

from backstay.guard import undo
from backstay.guard.attempt import Attempt
from backstay.guard.results import records, says
from backstay.guard.turns import PATIENCE_SECONDS
from backstay.policy.model import UNDO_TOOL
from backstay.protocol.strict_json import Json

DEFINITION = {
    "name": UNDO_TOOL,
    "description": "Undo an earlier delete or overwrite of your own, and bring its records back.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "id": {
                "type": "string",
                "description": "The undo id in that call's result. By default, the latest call's.",
            }
        },
    },
}

_LEFT_OUT = {
    "present": "already there",
    "changed": "changed since, and left alone",
    "foreign": "no longer yours",
    "sent": "sent, but not confirmed",
    "failed": "failed",
    "saved": "not reached",
}


async def undo_own(attempt: Attempt, backend_id: str, id: object) -> Json:
    store, backend, entry = attempt.store, attempt.request, attempt.entry
    own = await store.snapshots(entry.user, backend_id)
    chosen = (s for s in own if (s.id == id if id is not None else s.state != "undone"))
    if (snapshot := next(chosen, None)) is None:
        return says("You have no such call that can be undone.", is_error=True)
    if snapshot.state != "requested":  # An operator's request stands as it was made.
        await store.request_undo(snapshot.id, by=f"the agent of {entry.user}", force=False)
    await undo.carry_out(store, backend, snapshot.id, entry.id, PATIENCE_SECONDS)
    counts, after = await store.record_states(snapshot.id), await store.snapshot(snapshot.id)
    text = f"Undo of {snapshot.tool}: {records(counts.get('restored', 0))} restored"
    text += "".join(f"; {n} {_LEFT_OUT[s]}" for s, n in counts.items() if n and s in _LEFT_OUT)
    text += f". Fidelity: {snapshot.fidelity.replace('_', ' ')}. {(after and after.problem) or ''}"
    return says(text.strip(), is_error=not (after and after.state == "undone"))
