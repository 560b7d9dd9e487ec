"""The contract, on SQLite. See `Store` for what each method promises."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from backstay.store.contract import (
    Charges,
    Entry,
    Grant,
    LoggedCall,
    Receipt,
    Refusal,
    Verification,
)
from backstay.store.sqlite import grants, log, tickets
from backstay.store.sqlite.batch import Batch
from backstay.store.sqlite.file import connect, open_for_writing, store_error
from backstay.store.sqlite.writer import Writer

COMMITS_PER_PRUNING = 1000

T = TypeVar("T")
K = TypeVar("K")
Keys = TypeVarTuple("Keys")


class SqliteStore:
    def __init__(self, path: Path, create: bool, loop: asyncio.AbstractEventLoop) -> None:
        """This blocks, so build it off `loop`, the only one on which it may then be used."""
        try:
            self._path = path = path.expanduser().resolve()
            db = open_for_writing(path, create)
            # For look-ups by key, on the loop: a WAL reader does not wait for writers.
            self._reader = connect(path)
        except Exception as error:
            raise store_error(path, error) from None
        self._writer = Writer(db, path, loop)
        self._commits = 0

    async def commit(
        self, entry: Entry, charges: Charges, ticket: str | None = None
    ) -> Receipt | Refusal:
        if self._commits % COMMITS_PER_PRUNING == 0:
            self._writer.ride(Batch.prune)
        self._commits += 1
        return await self._writer.run(Batch.commit_call, entry, charges, ticket)

    def finish(self, call_id: str, outcome: str) -> None:
        self._writer.ride(Batch.finish_call, call_id, outcome)

    async def refund(self, charges: Charges, receipt: Receipt) -> None:
        await self._writer.run(lambda batch: batch.counters.refund(charges, receipt.time))

    async def add_ticket(self, ticket: str, lifetime: float) -> None:
        await self._writer.run(lambda batch: tickets.add(batch.db, ticket, batch.now + lifetime))

    async def add_grant(
        self, server: str, user: str | None, policy: str | None, lifetime: float | None
    ) -> tuple[Grant, str]:
        return await self._writer.run(
            lambda batch: grants.add(batch.db, batch.now, server, user, policy, lifetime)
        )

    async def grant_for(self, token: str) -> Grant | None:
        return self._look_up(grants.for_token, token)

    async def standing_grants(self, ids: Collection[str]) -> set[str]:
        return self._look_up(grants.standing, ids)

    async def grants(self) -> list[Grant]:
        return await self._scan(grants.every)

    async def revoke_grant(self, grant_id: str) -> bool:
        return await self._writer.run(Batch.revoke_grant, grant_id)

    async def calls(self, after: int = 0) -> AsyncIterator[LoggedCall]:
        while page := await self._scan(log.page, after):
            for call in page:
                yield call
            after = page[-1].position

    async def verify(self) -> Verification:
        return await self._scan(log.verify)

    async def close(self) -> None:
        self._reader.close()
        await self._writer.close()

    def _look_up(self, query: Callable[[sqlite3.Connection, float, K], T], key: K) -> T:
        try:
            return query(self._reader, time.time(), key)
        except Exception as error:
            raise store_error(self._path, error) from None

    async def _scan(self, query: Callable[[sqlite3.Connection, *Keys], T], *keys: *Keys) -> T:
        """Run a long read on a thread and a connection of its own."""
        abandoned = threading.Event()

        def scan() -> T:
            with closing(connect(self._path)) as db:
                db.set_progress_handler(abandoned.is_set, 100_000)
                return query(db, *keys)

        try:
            return await asyncio.to_thread(scan)
        except Exception as error:
            raise store_error(self._path, error) from None
        finally:
            abandoned.set()  # Or else Ctrl-C would wait for the end of the scan.
