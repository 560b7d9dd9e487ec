"""One write transaction, and the operations in it that span several subjects."""

from sqlite3 import Connection

from msgspec.structs import replace

from backstay.store.contract import BAD_TICKET, GRANT_ENDED, Charges, Entry, Receipt, Refusal
from backstay.store.sqlite import counters, grants, log, tickets

_MOST_PRUNED = 5000


class Batch:
    """Every statement hands the GIL back and forth, so a batch's calls share what they can."""

    def __init__(self, db: Connection, now: float) -> None:
        self.db = db
        self.now = now
        self.log = log.Appender(db, now)
        self.counters = counters.Tally(db)
        self._receipt = Receipt(now)
        self._standing_grants: set[str] = set()

    def commit_call(self, entry: Entry, charges: Charges, ticket: str | None) -> Receipt | Refusal:
        if entry.decision == "allow" and (refusal := self._pay(entry.grant, charges, ticket)):
            self.log.call(replace(entry, decision="deny", rule=refusal.rule))
            return refusal
        self.log.call(entry)
        return self._receipt

    def finish_call(self, call_id: str, outcome: str) -> None:
        self.log.outcome(call_id, outcome)

    def revoke_grant(self, grant_id: str) -> bool:
        self._standing_grants.discard(grant_id)
        return grants.revoke(self.db, self.now, grant_id)

    def prune(self) -> None:
        counters.prune(self.db, self.now, _MOST_PRUNED)
        tickets.prune(self.db, self.now, _MOST_PRUNED)

    def flush(self, head: log.Head | None) -> log.Head | None:
        self.counters.flush()
        return self.log.flush(head)

    def _pay(self, grant_id: str | None, charges: Charges, ticket: str | None) -> Refusal | None:
        if grant_id is not None and grant_id not in self._standing_grants:
            if not grants.stands(self.db, self.now, grant_id):
                return GRANT_ENDED
            self._standing_grants.add(grant_id)
        if ticket is not None and not tickets.is_valid(self.db, self.now, ticket):
            return BAD_TICKET
        if refusal := self.counters.spend(charges, self.now):
            return refusal
        if ticket is not None:
            tickets.use_up(self.db, ticket)
        return None
