"""The ways to run a query: a quick look-up, a long scan, or a write."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar, TypeVarTuple

from backstay.store.contract import StoreError
from backstay.store.sqlite.file import connect, open_for_writing, store_error
from backstay.store.sqlite.writer import Writer

T = TypeVar("T")
Keys = TypeVarTuple("Keys")


class Access:
    """A look-up and a write are given a connection and the time, a scan only a connection."""

    def __init__(self, path: Path, create: bool, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self.path = path = path.expanduser().resolve()
            db = open_for_writing(path, create)
            self.reader = connect(path)
        except Exception as error:
            raise store_error(path, error) from None
        self.writer = Writer(db, path, loop)

    def look_up(self, query: Callable[[Connection, float, *Keys], T], *keys: *Keys) -> T:
        """Read by key, on the loop: a WAL reader does not wait for writers."""
        try:
            return query(self.reader, time.time(), *keys)
        except Exception as error:
            raise store_error(self.path, error) from None

    async def scan(self, query: Callable[[Connection, *Keys], T], *keys: *Keys) -> T:
        """Run a long read on a thread and a connection of its own."""
        abandoned = threading.Event()

        def scan() -> T:
            self.writer.identity.check()  # Opening another file there could delete our WAL.
            with closing(connect(self.path)) as db:
                db.set_progress_handler(abandoned.is_set, 100_000)
                return query(db, *keys)

        try:
            return await asyncio.to_thread(scan)
        except Exception as error:
            raise store_error(self.path, error) from None
        finally:
            abandoned.set()  # Or else Ctrl-C would wait for the end of the scan.

    def write(
        self, query: Callable[[Connection, float, *Keys], T], *keys: *Keys
    ) -> asyncio.Future[T]:
        return self.writer.run(lambda batch: query(batch.db, batch.now, *keys))

    def write_unawaited(
        self, query: Callable[[Connection, float, *Keys], object], *keys: *Keys
    ) -> None:
        """Write at once, where a failure does no harm."""
        with suppress(StoreError):
            self.write(query, *keys).cancel()  # Only the wait is cancelled.

    async def close(self) -> None:
        self.reader.close()
        await self.writer.close()
