"""One thread writes, and all that waits for it shares the next transaction.

An operation is a function of a Batch. It may be rolled back and run again, so it must change
nothing outside the transaction.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar, TypeVarTuple

from backstay.store.contract import StoreError
from backstay.store.sql import counters
from backstay.store.sql.batch import Batch
from backstay.store.sql.grouping import Group, Grouping, Outage

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
# An operation, its arguments, and the counters that it may change.
Write = tuple[Callable[..., Any], tuple[Any, ...], counters.Touched]


class Transactions(Protocol):
    """A database's side of writing. These block, and run on the writer's thread."""

    def begin(self) -> Batch:
        """Take the write lock."""

    def reserve(self, batch: Batch, touched: list[counters.Touched]) -> None:
        """Lock these counters, if the write lock does not cover them."""

    def append(self, batch: Batch) -> None:
        """Link the batch's log rows on to this process's chain."""

    def commit(self) -> None: ...

    def rollback(self) -> None:
        """This never fails."""

    def explain(self, error: Exception) -> StoreError: ...

    def close(self) -> None: ...


class Writer(Grouping[Write]):
    """Only `_work` and `_transact` run on the thread. All else belongs to the event loop."""

    def __init__(self, transactions: Transactions, name: object) -> None:
        super().__init__(name)
        self._transactions = transactions
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._groups: SimpleQueue[Group[Write] | None] = SimpleQueue()
        threading.Thread(target=self._work, name="backstay-store", daemon=True).start()

    def run(
        self, operation: Callable[[Batch, *Arguments], T], *arguments: *Arguments
    ) -> asyncio.Future[T]:
        """The future is done once the operation is on disk."""
        return self.submit((operation, arguments, counters.UNTOUCHED))

    async def close(self) -> None:
        self._send_the_last()
        self._groups.put(None)
        await asyncio.shield(self._closed)

    def _send(self, group: Group[Write]) -> None:
        self._groups.put(group)

    def _work(self) -> None:
        while (group := self._groups.get()) is not None:
            self._tell_loop(self._deliver, group, self._transact([job for job, _ in group]))
        self._transactions.close()
        self._tell_loop(self._closed.set_result, None)

    def _tell_loop(self, callback: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is left to tell.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _transact(self, jobs: list[Write]) -> list[Any]:
        """Return each job's result, or the error that kept it from the disk."""
        transactions = self._transactions
        one_is_to_blame = False
        try:
            batch = transactions.begin()
            one_is_to_blame = True
            transactions.reserve(batch, [touched for _, _, touched in jobs])
            results = [operation(batch, *arguments) for operation, arguments, _ in jobs]
            counters.write(batch.db, batch.counters)
            transactions.append(batch)
            one_is_to_blame = False
            transactions.commit()
        except Exception as error:
            transactions.rollback()
            if not one_is_to_blame or isinstance(error, Outage) or len(jobs) == 1:
                return [transactions.explain(error)] * len(jobs)
        else:
            return results
        # Find the culprit by halving. Unlike savepoints, this costs a good batch nothing.
        half = len(jobs) // 2
        return self._transact(jobs[:half]) + self._transact(jobs[half:])
