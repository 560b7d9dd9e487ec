"""Erase personal data: what has expired, and all that is kept of one user."""

import asyncio
from contextlib import suppress
from sqlite3 import Connection

from backstay.store.contract import StoreError
from backstay.store.sqlite.access import Access
from backstay.store.sqlite.approvals import AFTERLIFE_SECONDS
from backstay.store.sqlite.values import decode

SWEEP_SECONDS = 10.0
CLOSING_SECONDS = 5.0
WAL_WAIT_SECONDS = 10.0
_PAUSE_SECONDS = 0.02  # Between steps, so that other processes get the write lock.

# A table, which of its rows are due at :now, and how many of them go in one step.
_DUE = (
    ("records", "snapshot IN (SELECT number FROM snapshots WHERE expires <= :now)", 2000),
    (
        "snapshots",
        "expires <= :now AND NOT EXISTS (SELECT 1 FROM records WHERE snapshot = snapshots.number)",
        500,
    ),
    ("approvals", f"ends <= :now - {AFTERLIFE_SECONDS}", 200),
    ("leases", "expires <= :now - 3600", 2000),
)


class Sweeper:
    """Erases what has expired, from the store's opening until it closes."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._sweep_until_closed())

    async def close(self) -> None:
        """Let a sweep end first, because short commands may be all that opens this store."""
        self._closing.set()
        if self._task and not self._task.done():
            try:
                await asyncio.wait([self._task], timeout=CLOSING_SECONDS)
            finally:
                self._task.cancel()

    async def _sweep_until_closed(self) -> None:
        in_wal = False
        while True:
            with suppress(StoreError):  # The next sweep tries again.
                while self._access.look_up(_any_due):
                    await self._access.write(_erase_due)
                    in_wal = True
                    await asyncio.sleep(_PAUSE_SECONDS)
                if in_wal:
                    in_wal = not await self._access.scan(_empty_wal)
            with suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await self._closing.wait()
                    return


async def purge(access: Access, user: str) -> dict[str, int]:
    counts = await access.write(_erase_user, user)
    loop = asyncio.get_running_loop()
    deadline = loop.time() + WAL_WAIT_SECONDS
    while not await access.scan(_empty_wal):
        if loop.time() > deadline:
            raise StoreError(
                f"The user's data is deleted, but its bytes are still in {access.path} or its "
                "-wal file, because another program is in the middle of reading the store. "
                "Let that program finish, or stop it, and purge again."
            )
        await asyncio.sleep(0.1)
    return counts


def _any_due(db: Connection, now: float) -> bool:
    return any(
        db.execute(f"SELECT 1 FROM {table} WHERE {due} LIMIT 1", {"now": now}).fetchone()
        for table, due, _ in _DUE
    )


def _erase_due(db: Connection, now: float) -> None:
    for table, due, most in _DUE:
        rows = f"SELECT rowid FROM {table} WHERE {due} LIMIT {most}"
        db.execute(f"DELETE FROM {table} WHERE rowid IN ({rows})", {"now": now})


def _erase_user(db: Connection, now: float, user: str) -> dict[str, int]:
    def delete(rows: str) -> int:
        return db.execute(f"DELETE FROM {rows}", (user,)).rowcount

    records = delete("records WHERE snapshot IN (SELECT number FROM snapshots WHERE user = ?)")
    snapshots = delete("snapshots WHERE user = ?")
    shares = db.execute(
        "SELECT count(*), snapshot FROM records WHERE owner = ? GROUP BY snapshot", (user,)
    ).fetchall()
    records += delete("records WHERE owner = ?")
    db.executemany("UPDATE snapshots SET affected = max(0, affected - ?) WHERE number = ?", shares)
    snapshots += db.executemany(
        "DELETE FROM snapshots WHERE number = ?"
        " AND NOT EXISTS (SELECT 1 FROM records WHERE snapshot = snapshots.number)",
        [(number,) for _, number in shares],
    ).rowcount
    sampled = [
        (approval_id,)
        for approval_id, owners in db.execute("SELECT id, sample_owners FROM approvals")
        if user in decode(owners)
    ]
    approvals = db.executemany("DELETE FROM approvals WHERE id = ?", sampled).rowcount
    approvals += delete("approvals WHERE user = ?")
    values = delete("log_values WHERE user = ?")
    for table in "records", "snapshots", "approvals", "log_values":
        _rewrite(db, table)
    return {
        "snapshots": snapshots,
        "records": records,
        "approvals": approvals,
        "logged_values": values,
    }


def _rewrite(db: Connection, table: str) -> None:
    """Put a table on fresh pages.

    secure_delete zeroes a deleted row and a freed page. It misses the copy that a row leaves
    behind when SQLite moves it to another page.
    """
    db.execute(f"CREATE TABLE kept AS SELECT * FROM {table} ORDER BY rowid")
    db.execute(f"DELETE FROM {table}")
    db.execute(f"INSERT INTO {table} SELECT * FROM kept")
    db.execute("DROP TABLE kept")


def _empty_wal(db: Connection) -> bool:
    """Move the WAL into the file, and cut it to nothing. False if a reader still needs it."""
    db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # Most of the work, without holding up writers.
    db.execute("PRAGMA busy_timeout = 100")  # Writers wait for as long as this does.
    return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
