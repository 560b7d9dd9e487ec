"""Search and count the log.

An index on the log itself would add pages to every commit's write to disk. These tables are
derived from it in steps instead: one every so many commits, and the rest before a read.
"""

from collections.abc import Mapping
from decimal import Decimal
from sqlite3 import Connection

from msgspec.structs import asdict

from backstay.store.activity import CHANGES, CallCount, CallFilter, Spent
from backstay.store.contract import LoggedCall
from backstay.store.sqlite import log
from backstay.store.sqlite.values import decode, encode

_ROWS_PER_STEP = 5000
_END = 2**63 - 1
_NEW = "position > :done AND position <= :end AND outcome IS NULL"
_LISTED = f"{_NEW} AND (parent IS NULL OR parent = '{CHANGES}')"
_KINDS = f"log CROSS JOIN log_kinds USING (server, tool, decision) WHERE {_LISTED}"
_STEP = (
    f"""INSERT INTO log_kinds (server, tool, decision, latest)
        SELECT server, tool, decision, max(position) FROM log WHERE {_LISTED} GROUP BY 1, 2, 3
        ON CONFLICT (server, tool, decision) DO UPDATE SET latest = excluded.latest""",
    f"INSERT OR IGNORE INTO log_index SELECT '', kind, position FROM {_KINDS}",
    f"INSERT OR IGNORE INTO log_index SELECT user, kind, position FROM {_KINDS}",
    f"""INSERT INTO log_hours
        SELECT CAST(time / 3600 AS INTEGER) * 3600, server, decision, rule, count(*) FROM log
        WHERE {_NEW} AND parent IS NULL GROUP BY 1, 2, 3, 4
        ON CONFLICT (hour, server, decision, rule) DO UPDATE SET count = count + excluded.count""",
    "UPDATE log_indexed SET position = :end",
)


def next_step(db: Connection, now: float) -> dict[str, int] | None:
    done, end = db.execute(
        "SELECT position, (SELECT max(position) FROM log) FROM log_indexed"
    ).fetchone()
    return {"done": done, "end": min(end, done + _ROWS_PER_STEP)} if (end or 0) > done else None


def catch_up(db: Connection, now: float) -> bool:
    """Take one step. True if there may be more to do than what has just arrived."""
    if (step := next_step(db, now)) is None:
        return False
    for statement in _STEP:
        db.execute(statement, step)
    return step["end"] - step["done"] == _ROWS_PER_STEP


def newest(db: Connection, wanted: CallFilter, before: int | None, most: int) -> list[LoggedCall]:
    kinds = db.execute(
        f"""SELECT kind, latest FROM log_kinds
        WHERE coalesce(server = :server, server != '{CHANGES}')
            AND coalesce(tool = :tool, 1) AND coalesce(decision = :decision, 1)
        ORDER BY latest DESC""",
        asdict(wanted),
    )
    found: list[int] = []
    for kind, latest in kinds:
        floor = found[-1] if len(found) == most else 0
        if latest < floor:
            break
        rows = db.execute(
            "SELECT position FROM log_index WHERE user = ? AND kind = ?"
            " AND position > ? AND position < ? ORDER BY position DESC LIMIT ?",
            (wanted.user or "", kind, floor, _END if before is None else before, most),
        )
        found = sorted(found + [position for (position,) in rows], reverse=True)[:most]
    return log.at_positions(db, found)


def counts(db: Connection, since: float) -> list[CallCount]:
    rows = db.execute(
        "SELECT hour, server, decision, rule, count FROM log_hours WHERE hour >= ?", (since,)
    )
    return [CallCount(*row) for row in rows]


def spent(db: Connection, now: float, most: int) -> list[Spent]:
    rows = db.execute(
        "SELECT key, total, ends FROM counters WHERE ends > ?"
        " ORDER BY CAST(total AS REAL) DESC LIMIT ?",
        (now, most),
    )
    return [Spent(key, Decimal(total), ends) for key, total, ends in rows]


def report_replica(
    db: Connection, now: float, name: str, digests: Mapping[str, str], lifetime: float
) -> dict[str, dict[str, str]]:
    db.execute("DELETE FROM replicas WHERE expires <= ? OR name = ?", (now, name))
    db.execute("INSERT INTO replicas VALUES (?, ?, ?)", (name, now + lifetime, encode(digests)))
    rows = db.execute("SELECT name, digests FROM replicas ORDER BY name")
    return {replica: decode(text) for replica, text in rows}
