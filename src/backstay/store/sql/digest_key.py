"""The store's own key for digests."""

import secrets

from backstay.store.sql.connection import Connection


def read(db: Connection, now: float) -> bytes | None:
    row = db.execute("SELECT key FROM digest_key").fetchone()
    return None if row is None else bytes(row[0])


def read_or_create(db: Connection, now: float) -> bytes:
    if (key := read(db, now)) is None:
        key = secrets.token_bytes(32)
        db.execute("INSERT INTO digest_key (key) VALUES (?)", (key,))
    return key
