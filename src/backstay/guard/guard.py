"""The life of a tool call: judge it, commit it, forward it, log how it ended."""

import logging
import random
import time
from contextlib import suppress

from backstay.guard.backend import Backend, BackendError, NotSent, PolicySource, Rejected
from backstay.guard.caller import Caller
from backstay.guard.results import refused
from backstay.guard.rounds import LIFETIME_SECONDS, Round
from backstay.policy.decide import decide
from backstay.policy.decision import Call, Charge, Decision
from backstay.policy.model import Policy
from backstay.protocol.strict_json import Json, dumps
from backstay.store.contract import Entry, Refusal, Store, StoreError

log = logging.getLogger("backstay")


class Guard:
    def __init__(self, store: Store, policy: PolicySource, caller: Caller) -> None:
        self.store, self.policy, self.caller = store, policy, caller

    async def call(
        self, tool: str, arguments: Json, backend: Backend, round: Round | None = None
    ) -> Json:
        """Return the tool's result or a refusal. Raise BackendError if there is neither."""
        try:
            return await self._call(tool, arguments, backend, round)
        except StoreError as error:
            log.error("%s", error)
            reason = "Its store is not working, so the call cannot be logged. Tell the operator."
            return refused(Refusal("(store failed)", reason))

    async def _call(
        self, tool: str, arguments: Json, backend: Backend, round: Round | None
    ) -> Json:
        caller, policy = self.caller, self.policy.current
        decision = await self._judge(policy, tool, arguments, backend)
        entry = Entry(
            id=new_id(),
            server=caller.server,
            tool=tool,
            user=caller.user,
            grant=caller.grant,
            decision=decision.verdict,
            rule=decision.rule,
            argument_names=tuple(sorted(arguments)),
            arguments=arguments if policy and policy.log_values else None,
            parent=round.first_call[:64] if round else None,
        )
        if decision.verdict != "allow":
            await self.store.commit(entry, {})
            return refused(Refusal(decision.rule, decision.reason))

        # A later round was paid for by the first.
        charges = {} if round else {self._counter(c): c for c in decision.charges}
        ticket = round.ticket(caller, tool, arguments) if round else None
        receipt = await self.store.commit(entry, charges, ticket)
        if isinstance(receipt, Refusal):
            return refused(receipt)

        outcome = "cancelled"
        try:
            result = await backend.forward(decision.arguments)
            outcome = "tool_error" if result.get("isError") else "ok"
            if result.get("resultType") == "input_required":
                outcome = "input_required"
                following = Round.after(entry.parent or entry.id, result.get("requestState"))
                ticket = following.ticket(caller, tool, arguments)
                await self.store.add_ticket(ticket, LIFETIME_SECONDS)
                return {**result, "requestState": following.state}
            return result
        except BackendError as error:
            outcome = error.outcome
            if charges and isinstance(error, NotSent | Rejected):
                with suppress(StoreError):  # The limit stays spent, which is the safe side.
                    await self.store.refund(charges, receipt)
            raise
        finally:
            self.store.finish(entry.id, outcome)
            if entry.parent:
                self.store.finish(entry.parent, outcome)

    async def _judge(
        self, policy: Policy | None, tool: str, arguments: Json, backend: Backend
    ) -> Decision:
        schema = None
        if policy and policy.needs_schema_for(tool, arguments):
            try:
                schema = await backend.schema(tool)
            except BackendError as error:
                reason = f"The policy needs this tool's schema, which cannot be read. {error}"
                return Decision("deny", "(schema unknown)", reason)
        decision = decide(policy, Call(tool, arguments, self.caller.user, schema))
        if decision.verdict == "approval":
            reason = f"{decision.reason} Nobody can approve calls here."
            return Decision("deny", decision.rule, reason)
        return decision

    def _counter(self, charge: Charge) -> str:
        """The key of the counter that this caller's charge goes to."""
        caller = self.caller
        match charge.scope:
            case "session":
                owner = caller.session or caller.principal
            case "grant":
                owner = caller.principal
            case "user":
                owner = caller.user
            case "policy":
                owner = self.policy.name
            case "server" | "global":
                owner = ""
        server = "" if charge.scope == "global" else caller.server
        return dumps([server, charge.scope, owner, charge.counter, charge.window]).decode()


def new_id() -> str:
    """Ids rise with time, which keeps the store's index compact. They are not secrets."""
    return f"{time.time_ns() // 1_000_000:011x}{random.getrandbits(52):013x}"
