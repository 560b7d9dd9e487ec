"""The log: calls and their outcomes, in one hash chain per writer."""

from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from sqlite3 import Connection
from typing import Any, NamedTuple

from backstay.store import chain
from backstay.store.contract import Entry, LoggedCall, StoreError, Verification
from backstay.store.sqlite.values import decode, encode

# The columns that each kind of row fills, in the order in which they are hashed.
_COMMON = "position, chain, sequence, time, call_id"
_DETAILS = "server, tool, user, grant_id, decision, rule, argument_names, affected, parent"
_CALL = f"{_COMMON}, {_DETAILS}"
_OUTCOME = f"{_COMMON}, outcome"
_ROWS_PER_INSERT = 32  # One prepared statement is kept for each number up to this.
_PAGE_ROWS = 1000
_PAGE_CHARACTERS = 1_000_000


class Head(NamedTuple):
    """Where a writer's chain ends. The writer trusts its memory of this, not the file."""

    chain: int
    sequence: int
    hash: bytes


class Appender:
    """The log rows of one transaction, which are inserted together."""

    def __init__(self, db: Connection, now: float) -> None:
        self._db = db
        self._now = now
        self._calls: list[chain.Row] = []
        self._outcomes: list[chain.Row] = []
        # Positions must not be used twice, so pruning has to spare the newest row.
        self._last_position: int = db.execute("SELECT max(position) FROM log").fetchone()[0] or 0

    def call(self, entry: Entry) -> None:
        self._calls.append(
            (
                entry.id,
                entry.server,
                entry.tool,
                entry.user,
                entry.grant,
                entry.decision,
                entry.rule,
                encode(entry.argument_names),
                entry.affected,
                entry.parent,
            )
        )
        if entry.arguments is not None:
            self._db.execute(
                "INSERT OR REPLACE INTO log_values (position, user, arguments) VALUES (?, ?, ?)",
                (
                    self._last_position + len(self._calls),
                    entry.user,
                    encode(entry.arguments),
                ),
            )

    def outcome(self, call_id: str, outcome: str) -> None:
        self._outcomes.append((call_id, outcome))

    def flush(self, head: Head | None) -> Head | None:
        """Link the rows on to `head`, or to a new chain, and return the new head."""
        if not (self._calls or self._outcomes):
            return head
        number, sequence, digest = head or _start_chain(self._db)
        position = self._last_position
        for columns, records in (_CALL, self._calls), (_OUTCOME, self._outcomes):
            for first in range(0, len(records), _ROWS_PER_INSERT):
                chunk = records[first : first + _ROWS_PER_INSERT]
                cells: list[Any] = []
                for record in chunk:
                    position += 1
                    sequence += 1
                    row = (position, number, sequence, self._now, *record)
                    digest = chain.row_hash(digest, row)
                    cells += row
                    cells.append(bytearray(digest))  # sqlite3 binds this faster than bytes.
                self._db.execute(_insert(columns, len(chunk)), cells)
        self._db.execute(
            "UPDATE chains SET head_sequence = ?, head_hash = ? WHERE id = ?",
            (sequence, digest, number),
        )
        return Head(number, sequence, digest)


def page(db: Connection, after: int) -> list[LoggedCall]:
    """The next calls past a position: few enough to hold in memory, and none at the end."""
    return _calls(db, "position > ? ORDER BY position LIMIT ?", after, _PAGE_ROWS)


def at_positions(db: Connection, positions: list[int]) -> list[LoggedCall]:
    """Newest first, and as many as are few enough to hold in memory."""
    these = "position IN (SELECT value FROM json_each(?)) ORDER BY position DESC"
    return _calls(db, these, encode(positions))


def _calls(db: Connection, condition: str, *keys: object) -> list[LoggedCall]:
    rows = db.execute(
        f"""SELECT position, time, argument_names, arguments, affected, parent,
            (SELECT outcome FROM log AS later
                WHERE later.call_id = log.call_id AND later.outcome IS NOT NULL
                ORDER BY later.position DESC LIMIT 1),
            call_id, server, tool, log.user, grant_id, decision, rule
        FROM log LEFT JOIN log_values USING (position)
        WHERE outcome IS NULL AND {condition}""",
        keys,
    )
    calls = []
    size = 0
    with closing(rows):
        for position, time, names, values, affected, parent, outcome, *fields in rows:
            try:
                datetime.fromtimestamp(time, UTC)
                arguments = None if values is None else decode(values)
                fields += (tuple(decode(names)), arguments, affected, parent)
            except (ArithmeticError, TypeError, ValueError):
                raise StoreError(
                    f"Row {position} of the log is damaged. Run: backstay log verify"
                ) from None
            calls.append(LoggedCall(position, time, Entry(*fields), outcome))
            size += len(names) + len(values or "")
            if size > _PAGE_CHARACTERS:
                break
    return calls


def verify(db: Connection) -> Verification:
    """Needs a connection of its own. Whatever a cell has been changed to, it is a finding."""
    db.text_factory = lambda text: text.decode(errors="surrogateescape")
    db.execute("BEGIN")  # One view of heads and rows, while others write.
    spans = {
        row[0]: chain.Span(chain.Link(*row[1:3]), chain.Link(*row[3:]))
        for row in db.execute(
            "SELECT id, CAST(checkpoint_sequence AS INTEGER), checkpoint_hash,"
            " CAST(head_sequence AS INTEGER), head_hash FROM chains"
        )
    }
    (started,) = db.execute(
        "SELECT max(CAST(seq AS INTEGER)) FROM sqlite_sequence WHERE name = 'chains'"
    ).fetchone()
    rows = db.execute(f"SELECT {_OUTCOME}, {_DETAILS}, hash FROM log ORDER BY position")
    return chain.verify(spans, started or 0, ((_as_hashed(row[:-1]), row[-1]) for row in rows))


def _as_hashed(row: chain.Row) -> chain.Row:
    """Leave out the other kind's columns, unless someone has filled them."""
    common, outcome, details = row[:5], row[5], row[6:]
    if outcome is None:
        return common + details
    return (*common, outcome) if details.count(None) == len(details) else row


def _start_chain(db: Connection) -> Head:
    added = db.execute("INSERT INTO chains VALUES (NULL, ?, ?, ?, ?)", chain.ORIGIN * 2)
    assert added.lastrowid is not None
    return Head(added.lastrowid, *chain.ORIGIN)


@cache
def _insert(columns: str, rows: int) -> str:
    row = f"({'?, ' * len(columns.split(','))}?)"
    return f"INSERT INTO log ({columns}, hash) VALUES {', '.join([row] * rows)}"
