"""Counters: how much each key has spent in each window."""

from decimal import Decimal
from sqlite3 import Connection

from backstay.store import windows
from backstay.store.contract import Charges, Refusal

# A window's end, its length, and the counter's key.
Slot = tuple[int, int, str]


class Tally:
    """The counters of one transaction. Each is written once, however many calls charge it."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._changed: dict[Slot, Decimal] = {}

    def spend(self, charges: Charges, now: float) -> Refusal | None:
        """Spend all of the charges, or none."""
        totals = {}
        for key, charge in charges.items():
            slot = (windows.window_end(charge, now), charge.window, key)
            total = windows.charged(self._total(slot), charge, now)
            if isinstance(total, Refusal):
                return total
            if charge.amount:
                totals[slot] = total
        self._changed.update(totals)
        return None

    def refund(self, charges: Charges, spent_at: float) -> None:
        for key, charge in charges.items():
            slot = (windows.window_end(charge, spent_at), charge.window, key)
            if charge.amount:
                self._changed[slot] = windows.refunded(self._total(slot), charge)

    def flush(self) -> None:
        for slot, total in self._changed.items():
            self._db.execute(
                "INSERT INTO counters (ends, seconds, key, total) VALUES (?, ?, ?, ?)"
                " ON CONFLICT (ends, seconds, key) DO UPDATE SET total = excluded.total",
                (*slot, str(total)),
            )

    def _total(self, slot: Slot) -> Decimal:
        if (total := self._changed.get(slot)) is not None:
            return total
        row = self._db.execute(
            "SELECT total FROM counters WHERE ends = ? AND seconds = ? AND key = ?", slot
        ).fetchone()
        return windows.ZERO if row is None else Decimal(row[0])


def prune(db: Connection, now: float, most: int) -> None:
    db.execute(
        "DELETE FROM counters WHERE (ends, seconds, key) IN"
        " (SELECT ends, seconds, key FROM counters WHERE ends < ? LIMIT ?)",
        (now - windows.GRACE_SECONDS, most),
    )
