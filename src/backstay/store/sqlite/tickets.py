"""Tickets: digests that one later call can use up."""

from sqlite3 import Connection


def add(db: Connection, ticket: str, expires: float) -> None:
    db.execute("INSERT OR REPLACE INTO tickets (digest, expires) VALUES (?, ?)", (ticket, expires))


def is_valid(db: Connection, now: float, ticket: str) -> bool:
    found = db.execute("SELECT 1 FROM tickets WHERE digest = ? AND expires > ?", (ticket, now))
    return found.fetchone() is not None


def use_up(db: Connection, ticket: str) -> None:
    db.execute("DELETE FROM tickets WHERE digest = ?", (ticket,))


def prune(db: Connection, now: float, most: int) -> None:
    db.execute(
        "DELETE FROM tickets WHERE digest IN"
        " (SELECT digest FROM tickets WHERE expires <= ? LIMIT ?)",
        (now, most),
    )
