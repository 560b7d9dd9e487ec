"""Group commit: one thread writes, and all that waits for it shares the next transaction.

An operation is a function of a Batch. It may be rolled back and run again, so it must change
nothing outside the transaction.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from backstay.store.contract import StoreError
from backstay.store.sqlite import log, schema
from backstay.store.sqlite.batch import Batch
from backstay.store.sqlite.file import Identity, store_error

RIDE_SECONDS = 0.05
RETRY_SECONDS = 1.0
# A commit costs as much as several calls, so under load the loop gets this many turns to bring
# more. Unlike a timer, they take no time if the loop has nothing else to do.
GATHER_TURNS = 10

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
# An operation, its arguments, and the future of whoever waits for it.
Job = tuple[Callable[..., Any], tuple[Any, ...], asyncio.Future[Any] | None]


class Writer:
    """Only `_work` and `_transact` run on the thread. All else belongs to the event loop."""

    def __init__(self, db: sqlite3.Connection, path: Path, loop: asyncio.AbstractEventLoop) -> None:
        self._db = db
        self._path = path
        self.identity = Identity(path)
        self._loop = loop
        self._head: log.Head | None = None
        self._waiting: list[Job] = []
        self._awaited = 0  # How many of the waiting jobs somebody waits for.
        self._shared = False  # Several waited for the last batch.
        self._busy = False  # A batch is with the thread, or about to be.
        self._timer: asyncio.TimerHandle | None = None
        self._closed: asyncio.Future[None] | None = None
        self._batches: SimpleQueue[list[Job] | None] = SimpleQueue()
        threading.Thread(target=self._work, name="backstay-store", daemon=True).start()

    def run(
        self, operation: Callable[[Batch, *Arguments], T], *arguments: *Arguments
    ) -> asyncio.Future[T]:
        """The future is done once the operation is on disk."""
        if self._closed:
            raise StoreError(f"The store {self._path} is closed.")
        future: asyncio.Future[T] = self._loop.create_future()
        self._waiting.append((operation, arguments, future))
        self._awaited += 1
        if not self._busy:
            # Not at once: calls that arrived together should share the batch.
            self._gather(GATHER_TURNS if self._shared else 1)
        return future

    def ride(self, operation: Callable[[Batch, *Arguments], None], *arguments: *Arguments) -> None:
        """Join the next batch, or go shortly. If the disk fails, this is tried again."""
        if not self._closed:
            self._waiting.append((operation, arguments, None))
            self._set_timer(RIDE_SECONDS)

    async def close(self) -> None:
        if not self._closed:
            self._closed = self._loop.create_future()
            self._dispatch()
            self._batches.put(None)
        await asyncio.shield(self._closed)

    def _set_timer(self, seconds: float) -> None:
        if self._timer is None:
            self._timer = self._loop.call_later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        if not self._busy:
            self._dispatch()

    def _gather(self, turns: int) -> None:
        self._busy = True
        if turns:
            self._loop.call_soon(self._gather, turns - 1)
        else:
            self._dispatch()

    def _dispatch(self) -> None:
        jobs, self._waiting = self._waiting, []
        self._shared, self._awaited = self._awaited > 1, 0
        self._busy = bool(jobs)
        if jobs:
            self._batches.put(jobs)

    def _deliver(self, jobs: list[Job], results: list[Any]) -> None:
        again = []
        for job, result in zip(jobs, results, strict=True):
            future = job[2]
            if future is None:
                if isinstance(result, sqlite3.OperationalError) and not self._closed:
                    again.append(job)
            elif future.cancelled():
                continue
            elif isinstance(result, Exception):
                future.set_exception(store_error(self._path, result))
            else:
                future.set_result(result)
        self._waiting[:0] = again
        self._busy = False
        if self._awaited:
            self._gather(GATHER_TURNS)
        elif self._waiting:
            self._set_timer(RETRY_SECONDS if again else RIDE_SECONDS)

    def _work(self) -> None:
        while (jobs := self._batches.get()) is not None:
            self._tell_loop(self._deliver, jobs, self._transact(jobs))
        self._db.close()
        assert self._closed is not None
        self._tell_loop(self._closed.set_result, None)

    def _tell_loop(self, callback: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is left to tell.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _transact(self, jobs: list[Job]) -> list[Any]:
        """Return each job's result, or the exception that kept it from the disk."""
        one_is_to_blame = False
        try:
            self._db.execute("BEGIN IMMEDIATE")
            self.identity.check()
            schema.require_current(self._db, self._path)
            # The time is read under the lock, so that processes agree on the window.
            batch = Batch(self._db, time.time())
            one_is_to_blame = True
            results = [operation(batch, *arguments) for operation, arguments, _ in jobs]
            head = batch.flush(self._head)
            one_is_to_blame = False
            self._db.execute("COMMIT")
        except Exception as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
                self._db.execute("PRAGMA shrink_memory")  # Forget pages that were read damaged.
            if not one_is_to_blame or len(jobs) == 1:
                return [error] * len(jobs)
        else:
            self._head = head
            return results
        # Find the culprit by halving. Unlike savepoints, this costs a good batch nothing.
        half = len(jobs) // 2
        return self._transact(jobs[:half]) + self._transact(jobs[half:])
