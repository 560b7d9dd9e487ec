"""A call that waits for a person. An approval covers one call, and is used once."""

import hashlib
import time

from msgspec.structs import replace

from backstay.guard import results
from backstay.guard.attempt import Attempt
from backstay.guard.entries import new_id
from backstay.guard.plan import Plan
from backstay.guard.results import Stopped
from backstay.guard.turns import Turns, backend_id
from backstay.policy.model import Policy
from backstay.protocol.strict_json import Json, canonical, loads
from backstay.settings import settings
from backstay.store.approvals import Approval
from backstay.store.contract import Refusal

POLL_SECONDS = 0.1
SAMPLE_RECORDS = 5
SAMPLE_BYTES = 2000


class Hold:
    def __init__(self, attempt: Attempt, policy: Policy, key: str) -> None:
        self._store, self._request, self._caller = attempt.store, attempt.request, attempt.caller
        self._entry, self._policy, self._key = attempt.entry, policy, key
        self._deadline = time.monotonic() + policy.approval_wait
        self._is_new = False
        self.approval: Approval | None = None
        self.is_logged = False

    @classmethod
    async def join(cls, attempt: Attempt, policy: Policy) -> "Hold":
        """Find the request of which this call is a repeat, if there is one."""
        store, caller = attempt.store, attempt.caller
        backend = await backend_id(store, caller.server, attempt.request, policy.profile)
        call = [backend, caller.grant, caller.user, attempt.tool, attempt.arguments]
        hold = cls(attempt, policy, hashlib.sha256(canonical(call)).hexdigest())
        hold.approval = await store.open_approval(hold._key)
        await hold._log()
        return hold

    async def ask(self, plan: Plan) -> None:
        sample = (plan.records or [])[:SAMPLE_RECORDS]
        wanted = Approval(
            # A second request of the same call cannot have the same id.
            id=self._entry.id if not self.is_logged else new_id(),
            key=self._key,
            fingerprint=plan.fingerprint,
            principal=f"{self._caller.server} {self._caller.principal}",
            server=self._caller.server,
            tool=self._entry.tool,
            user=self._caller.user,
            arguments=plan.arguments,
            rule=plan.decision.rule,
            reason=plan.decision.reason,
            affected=plan.affected,
            sample=[_abridged(record.body) for record in sample],
            sample_owners=sorted({record.owner for record in sample if record.owner}),
            fidelity=plan.fidelity,
        )
        most = settings().max_pending_approvals
        self.approval = await self._store.request_approval(
            wanted, self._policy.approval_timeout_for(wanted.tool), most
        )
        if self.approval is None:
            reason = f"{most} of your calls are waiting for approval already. Wait for those."
            raise Stopped("(too many approvals)", reason)
        self._is_new = self.approval.id == wanted.id
        await self._log()

    async def wait(self, turns: Turns) -> Json | None:
        """Return the agent's answer, or None if the call is to be judged, now in its turn."""
        if not (approval := self.approval):
            return None
        if approval.state == "pending" and await self._request.announce(approval, self._is_new):
            while (await self._state()) == "pending" and time.monotonic() < self._deadline:
                self._request.progress("Waiting for a person to approve this call.")
                await self._request.pause(POLL_SECONDS)
        if await self._state() == "pending":
            return self._repeat(f"This call is waiting for approval. {approval.reason}", approval)
        # Repeats go one at a time, so that none looks at records that another is deleting.
        if not await turns.take(
            f"approval:{approval.id}", max(self._deadline - time.monotonic(), 1)
        ):
            return self._repeat("This call was approved, and is still running.", approval)
        match await self._state():
            case "approved":
                return None
            case "replaced":
                self.approval, self._is_new = await self._store.open_approval(self._key), False
                return await self.wait(turns)
            case "used":
                return await self._answer("joined", self.approval.result or _unknown(approval))
            case "denied":
                return await self._answer("denied", _refused(approval, "A person denied it."))
        return await self._answer("expired", _refused(approval, "Nobody approved it in time."))

    def covers(self, plan: Plan) -> bool:
        return self.approval is not None and self.approval.fingerprint == plan.fingerprint

    async def answered(self, result: Json | None) -> None:
        """Until an answer has reached the agent, its repeat gets that answer and does not run."""
        if self.approval:
            await self._store.answer_approval(self.approval.id, result, self._request.is_heard())

    async def _state(self) -> str:
        assert self.approval
        found = await self._store.approval(self.approval.id)
        self.approval = found or replace(self.approval, state="expired")
        return self.approval.state

    async def _log(self) -> None:
        if (approval := self.approval) and not self.is_logged:
            held = replace(
                self._entry, decision="approval", rule=approval.rule, affected=approval.affected
            )
            await self._store.commit(held, {})
            self.is_logged = True

    async def _answer(self, outcome: str, result: Json) -> Json:
        self._store.finish(self._entry.id, outcome)
        await self.answered(None)
        return result

    def _repeat(self, why: str, approval: Approval) -> Json:
        text = f"{why} Repeat it shortly, with the same arguments: it will not run twice."
        return results.held(text, approval.rule, approval.id)


def _refused(approval: Approval, reason: str) -> Json:
    return results.refused(Refusal(approval.rule, reason))


def _unknown(approval: Approval) -> Json:
    reason = "It was approved and sent, but its outcome is unknown. Check before you repeat it."
    return results.refused(Refusal(approval.rule, reason), "Backstay did not run this call again.")


def _abridged(body: bytes) -> object:
    return (
        loads(body)
        if len(body) <= SAMPLE_BYTES
        else body[:SAMPLE_BYTES].decode(errors="ignore") + "…"
    )
