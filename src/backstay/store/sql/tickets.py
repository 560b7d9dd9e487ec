"""Tickets: digests that one later call can use up."""

from backstay.store.sql.connection import Connection


def add(db: Connection, ticket: str, expires: float) -> None:
    db.execute(
        "INSERT INTO tickets (digest, expires) VALUES (?, ?)"
        " ON CONFLICT (digest) DO UPDATE SET expires = excluded.expires",
        (ticket, expires),
    )


def is_valid(db: Connection, now: float, ticket: str) -> bool:
    found = db.execute("SELECT 1 FROM tickets WHERE digest = ? AND expires > ?", (ticket, now))
    return found.fetchone() is not None


def use_up(db: Connection, ticket: str) -> None:
    db.execute("DELETE FROM tickets WHERE digest = ?", (ticket,))
