"""Leases. Each process that wants a key has a row, and the first in line holds the lease."""

from collections.abc import Collection

from backstay.store.contract import Lease
from backstay.store.sql.connection import AMONG, Among, Connection

LIFETIME_SECONDS = 5.0


def claim(db: Connection, now: float, lease: Lease) -> bool:
    """Get in line, or stay in it. True if nobody is ahead."""
    # A lease is lost only here, under the write lock, so its holder can always find out.
    db.execute(
        "DELETE FROM leases WHERE key = ? AND expires <= ? AND holder != ?",
        (lease.key, now, lease.holder),
    )
    db.execute(
        "INSERT INTO leases (key, holder, expires) VALUES (?, ?, ?)"
        " ON CONFLICT (holder) DO UPDATE SET expires = excluded.expires",
        (lease.key, lease.holder, now + LIFETIME_SECONDS),
    )
    return not is_behind(db, now, lease)


def is_behind(db: Connection, now: float, lease: Lease) -> bool:
    found = db.execute(
        "SELECT 1 FROM leases WHERE key = ? AND expires > ?"
        " AND place < (SELECT place FROM leases WHERE holder = ?)",
        (lease.key, now, lease.holder),
    )
    return found.fetchone() is not None


def holders(db: Connection, now: float, key: str) -> list[str]:
    rows = db.execute("SELECT holder FROM leases WHERE key = ? AND expires > ?", (key, now))
    return [holder for (holder,) in rows]


def renew(db: Connection, now: float, holders: Collection[str]) -> bool:
    """False if any of them has lost its place."""
    renewed = db.execute(
        f"UPDATE leases SET expires = ? WHERE holder {AMONG}",
        (now + LIFETIME_SECONDS, Among(holders)),
    )
    return renewed.rowcount == len(holders)


def leave(db: Connection, now: float, holder: str) -> None:
    db.execute("DELETE FROM leases WHERE holder = ?", (holder,))
