"""Grants: who may call which server."""

import secrets
from collections.abc import Collection

from msgspec.structs import astuple

from backstay.store.contract import Grant
from backstay.store.sql.connection import AMONG, Among, Connection
from backstay.store.tokens import new_token, token_hash

COLUMNS = "id, server, user, policy, created, expires, revoked"
# Takes the time.
STANDS = "revoked IS NULL AND (expires IS NULL OR expires > ?)"
_BY_TOKEN = f"SELECT {COLUMNS} FROM grants WHERE token_hash = ? AND {STANDS}"


def add(
    db: Connection,
    now: float,
    server: str,
    user: str | None,
    policy: str | None,
    lifetime: float | None,
) -> tuple[Grant, str]:
    expires = None if lifetime is None else now + lifetime
    grant = Grant("g_" + secrets.token_hex(6), server, user, policy, now, expires, None)
    token = new_token()
    db.execute(
        f"INSERT INTO grants (token_hash, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (token_hash(token), *astuple(grant)),
    )
    return grant, token


def for_token(db: Connection, now: float, token: str) -> Grant | None:
    row = db.execute(_BY_TOKEN, (token_hash(token), now)).fetchone()
    return None if row is None else Grant(*row)


def stands(db: Connection, now: float, grant_id: str) -> bool:
    found = db.execute(f"SELECT 1 FROM grants WHERE id = ? AND {STANDS}", (grant_id, now))
    return found.fetchone() is not None


def standing(db: Connection, now: float, ids: Collection[str]) -> set[str]:
    rows = db.execute(f"SELECT id FROM grants WHERE id {AMONG} AND {STANDS}", (Among(ids), now))
    return {grant_id for (grant_id,) in rows}


def every(db: Connection) -> list[Grant]:
    return [Grant(*row) for row in db.execute(f"SELECT {COLUMNS} FROM grants ORDER BY rowid")]


def revoke(db: Connection, now: float, grant_id: str) -> bool:
    changed = db.execute(
        "UPDATE grants SET revoked = coalesce(revoked, ?) WHERE id = ?", (now, grant_id)
    )
    return changed.rowcount > 0
