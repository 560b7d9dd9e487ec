"""Operators, and their sessions in the console."""

from msgspec.structs import astuple

from backstay.store.operators import Operator
from backstay.store.sql.connection import Connection
from backstay.store.tokens import token_hash

_COLUMNS = "id, name, role, created"


def add(db: Connection, now: float, operator: Operator, token: str) -> bool:
    added = db.execute(
        f"INSERT INTO operators (token_hash, {_COLUMNS}) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        (token_hash(token), *astuple(operator)),
    )
    return added.rowcount > 0


def every(db: Connection, now: float) -> list[Operator]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM operators ORDER BY rowid")
    return [Operator(*row) for row in rows]


def remove(db: Connection, now: float, name: str) -> bool:
    return db.execute("DELETE FROM operators WHERE name = ?", (name,)).rowcount > 0


def for_token(db: Connection, now: float, token: str) -> Operator | None:
    row = db.execute(
        f"SELECT {_COLUMNS} FROM operators WHERE token_hash = :hash"
        " OR id = (SELECT operator FROM sign_ins WHERE token_hash = :hash AND expires > :now)",
        {"hash": token_hash(token), "now": now},
    ).fetchone()
    return None if row is None else Operator(*row)


def add_sign_in(db: Connection, now: float, token: str, operator_id: str, lifetime: float) -> None:
    db.execute(
        "INSERT INTO sign_ins (token_hash, operator, expires) VALUES (?, ?, ?)",
        (token_hash(token), operator_id, now + lifetime),
    )


def end_sign_in(db: Connection, now: float, token: str) -> bool:
    ended = db.execute(
        "DELETE FROM sign_ins WHERE token_hash = ? AND expires > ?", (token_hash(token), now)
    )
    return ended.rowcount > 0
