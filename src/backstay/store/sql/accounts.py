"""The accounts with which Backstay signs in to servers. The store cannot read them."""

from backstay.store.sql.connection import Connection


def read(db: Connection, now: float, key: str) -> bytes | None:
    row = db.execute("SELECT sealed FROM accounts WHERE key = ?", (key,)).fetchone()
    return None if row is None else bytes(row[0])


def keep(db: Connection, now: float, key: str, sealed: bytes | None) -> None:
    if sealed is None:
        db.execute("DELETE FROM accounts WHERE key = ?", (key,))
    else:
        db.execute(
            "INSERT INTO accounts (key, sealed) VALUES (?, ?)"
            " ON CONFLICT (key) DO UPDATE SET sealed = excluded.sealed",
            (key, sealed),
        )
