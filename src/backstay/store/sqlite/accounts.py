"""The accounts with which Backstay signs in to servers. The store cannot read them."""

from sqlite3 import Connection


def read(db: Connection, now: float, key: str) -> bytes | None:
    row = db.execute("SELECT sealed FROM accounts WHERE key = ?", (key,)).fetchone()
    return None if row is None else bytes(row[0])


def keep(db: Connection, now: float, key: str, sealed: bytes | None) -> None:
    if sealed is None:
        db.execute("DELETE FROM accounts WHERE key = ?", (key,))
    else:
        db.execute("INSERT OR REPLACE INTO accounts (key, sealed) VALUES (?, ?)", (key, sealed))
