"""Run queries on the file."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from backstay.store.sql import log
from backstay.store.sql.database import Database, Keys, T
from backstay.store.sql.writer import Writer
from backstay.store.sqlite.file import Connection, connect, store_error
from backstay.store.sqlite.transactions import FileTransactions


class File(Database):
    def __init__(self, path: Path, writing: Connection, reading: Connection) -> None:
        self.path = path
        self.reader = reading
        transactions = FileTransactions(writing, path)
        self._identity = transactions.identity
        self.writer = Writer(transactions, path)

    async def look_up(self, query: Callable[[Connection, float, *Keys], T], *keys: *Keys) -> T:
        """On the loop: a WAL reader does not wait for writers."""
        try:
            return query(self.reader, time.time(), *keys)
        except Exception as error:
            raise store_error(self.path, error) from None

    async def scan(self, query: Callable[[Connection, *Keys], T], *keys: *Keys) -> T:
        def in_one_view(db: Connection) -> T:
            db.execute("BEGIN")
            return query(db, *keys)

        return await self._apart(in_one_view)

    async def settled(self) -> int:
        return await self.look_up(lambda db, _: log.newest_position(db))

    async def scrub(self) -> bool:
        return await self._apart(_empty_wal)

    async def close(self) -> None:
        self.reader.close()
        await self.writer.close()

    async def _apart(self, work: Callable[[Connection], T]) -> T:
        """On a thread and a connection of its own."""
        abandoned = threading.Event()

        def run() -> T:
            self._identity.check()  # Opening another file there could delete our WAL.
            with closing(connect(self.path)) as db:
                db.set_progress_handler(abandoned.is_set, 100_000)
                return work(db)

        try:
            return await asyncio.to_thread(run)
        except Exception as error:
            raise store_error(self.path, error) from None
        finally:
            abandoned.set()  # Or else Ctrl-C would wait for the end of the work.


def _empty_wal(db: Connection) -> bool:
    """Move the WAL into the file, and cut it to nothing. False if a reader still needs it."""
    db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # Most of the work, without holding up writers.
    db.execute("PRAGMA busy_timeout = 100")  # Writers wait for as long as this does.
    return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
