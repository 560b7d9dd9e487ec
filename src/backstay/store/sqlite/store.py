"""The contract, on SQLite. See `Store` for what each method promises."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from pathlib import Path

from backstay.protocol.strict_json import Json
from backstay.store.activity import CallCount, CallFilter, Spent
from backstay.store.approvals import Approval
from backstay.store.contract import (
    Charges,
    Entry,
    Grant,
    Lease,
    LoggedCall,
    Receipt,
    Refusal,
    Verification,
)
from backstay.store.operators import Operator
from backstay.store.pins import Pin
from backstay.store.snapshots import RecordState, SavedRecord, Sealing, Snapshot, SnapshotState
from backstay.store.sqlite import (
    accounts,
    activity,
    approvals,
    counters,
    digest_key,
    erasing,
    grants,
    log,
    operators,
    pins,
    snapshots,
    tickets,
)
from backstay.store.sqlite.access import Access
from backstay.store.sqlite.batch import Batch
from backstay.store.sqlite.turns import Turns

COMMITS_PER_PRUNING = 1000


class SqliteStore:
    shared = False

    def __init__(self, path: Path, create: bool, loop: asyncio.AbstractEventLoop) -> None:
        """This blocks, so build it off `loop`, the only one on which it may then be used."""
        self._access = Access(path, create, loop)
        self._writer = self._access.writer
        self._turns = Turns(self._access, loop)
        self._sweeper = erasing.Sweeper(self._access)
        self._commits = 0

    def start(self) -> None:
        self._sweeper.start()

    async def close(self) -> None:
        try:
            await self._sweeper.close()
        finally:
            self._turns.close()
            await self._access.close()

    async def commit(
        self,
        entry: Entry,
        charges: Charges,
        ticket: str | None = None,
        *,
        approval: str | None = None,
        sealing: Sealing | None = None,
        leases: Collection[Lease] = (),
    ) -> Receipt | Refusal:
        if self._commits % COMMITS_PER_PRUNING == 0:
            self._writer.ride(Batch.prune)
            if self._commits:
                self._writer.ride(Batch.index_log)
        self._commits += 1
        if approval is None and sealing is None and not leases:
            return await self._writer.run(Batch.commit_call, entry, charges, ticket)
        return await self._writer.run(
            Batch.commit_guarded_call, entry, charges, ticket, approval, sealing, tuple(leases)
        )

    async def check_limits(self, charges: Charges) -> Refusal | None:
        return self._access.look_up(lambda db, now: counters.Tally(db).spend(charges, now))

    def finish(self, call_id: str, outcome: str) -> None:
        self._writer.ride(Batch.finish_call, call_id, outcome)

    async def refund(self, charges: Charges, receipt: Receipt) -> None:
        await self._writer.run(lambda batch: batch.counters.refund(charges, receipt.time))

    async def add_ticket(self, ticket: str, lifetime: float) -> None:
        await self._writer.run(lambda batch: tickets.add(batch.db, ticket, batch.now + lifetime))

    async def add_grant(
        self, server: str, user: str | None, policy: str | None, lifetime: float | None
    ) -> tuple[Grant, str]:
        return await self._access.write(grants.add, server, user, policy, lifetime)

    async def grant_for(self, token: str) -> Grant | None:
        return self._access.look_up(grants.for_token, token)

    async def standing_grants(self, ids: Collection[str]) -> set[str]:
        return self._access.look_up(grants.standing, ids)

    async def grants(self) -> list[Grant]:
        return await self._access.scan(grants.every)

    async def revoke_grant(self, grant_id: str) -> bool:
        return await self._writer.run(Batch.revoke_grant, grant_id)

    async def calls(self, after: int = 0) -> AsyncIterator[LoggedCall]:
        while page := await self._access.scan(log.page, after):
            for call in page:
                yield call
            after = page[-1].position

    async def verify(self) -> Verification:
        return await self._access.scan(log.verify)

    async def digest_key(self) -> bytes:
        key = self._access.look_up(digest_key.read)
        return key or await self._access.write(digest_key.read_or_create)

    async def sealed_account(self, key: str) -> bytes | None:
        return self._access.look_up(accounts.read, key)

    async def keep_sealed_account(self, key: str, sealed: bytes | None) -> None:
        await self._access.write(accounts.keep, key, sealed)

    async def purge(self, user: str) -> dict[str, int]:
        return await erasing.purge(self._access, user)

    async def acquire(self, key: str, patience: float) -> Lease | None:
        return await self._turns.acquire(key, patience)

    def release(self, lease: Lease) -> None:
        self._turns.release(lease)

    async def is_leased(self, key: str) -> bool:
        return self._turns.is_leased(key)

    async def request_approval(
        self, approval: Approval, lifetime: float, most_pending: int
    ) -> Approval | None:
        return await self._access.write(approvals.request, approval, lifetime, most_pending)

    async def open_approval(self, key: str) -> Approval | None:
        return self._access.look_up(approvals.open_with_key, key)

    async def approval(self, approval_id: str) -> Approval | None:
        return self._access.look_up(approvals.by_id, approval_id)

    async def pending_approvals(self) -> list[Approval]:
        return await self._access.scan(approvals.pending, time.time())

    async def decide_approval(self, approval_id: str, approve: bool, by: str) -> bool:
        return await self._writer.run(Batch.decide_approval, approval_id, approve, by)

    async def answer_approval(self, approval_id: str, result: Json | None, close: bool) -> None:
        await self._access.write(approvals.answer, approval_id, result, close)

    async def add_pins(self, seen: Sequence[Pin]) -> None:
        await self._access.write(pins.add, seen)

    async def pins(self, server: str | None = None) -> list[Pin]:
        return await self._access.scan(pins.matching, server)

    async def accept_pins(self, changes: Sequence[Pin]) -> bool:
        return await self._access.write(pins.accept, changes)

    async def pins_revision(self, server: str) -> int:
        return self._access.look_up(pins.revision, server)

    async def snapshot(self, snapshot_id: str) -> Snapshot | None:
        return self._access.look_up(snapshots.by_id, snapshot_id)

    async def snapshots(
        self, user: str | None = None, backend: str | None = None
    ) -> list[Snapshot]:
        return await self._access.scan(snapshots.matching, time.time(), user, backend)

    async def saved_records(self, snapshot_id: str, after: int = 0) -> list[SavedRecord]:
        return self._access.look_up(snapshots.page, snapshot_id, after)

    async def record_states(self, snapshot_id: str) -> dict[RecordState, int]:
        return await self._access.scan(snapshots.record_states, time.time(), snapshot_id)

    async def note_overwrites(self, snapshot_id: str, after: Sequence[tuple[int, bytes]]) -> None:
        await self._access.write(snapshots.note_overwrites, snapshot_id, after)

    async def drop_snapshot(self, snapshot_id: str) -> None:
        await self._writer.run(lambda batch: snapshots.drop(batch.db, snapshot_id))

    async def request_undo(self, snapshot_id: str, by: str, force: bool) -> bool:
        return await self._access.write(snapshots.request_undo, snapshot_id, by, force)

    async def wanted_undos(self) -> list[Snapshot]:
        return self._access.look_up(snapshots.wanted)

    async def set_undo_state(
        self, snapshot_id: str, state: SnapshotState, problem: str | None = None
    ) -> None:
        await self._writer.run(
            lambda batch: snapshots.set_state(batch.db, snapshot_id, state, problem)
        )

    async def journal(
        self,
        snapshot_id: str,
        numbers: Sequence[int],
        state: RecordState,
        new_id: str | None = None,
    ) -> bool:
        return await self._access.write(snapshots.journal, snapshot_id, numbers, state, new_id)

    async def moved_ids(self, backend: str, ids: Sequence[str]) -> dict[str, str]:
        return self._access.look_up(lambda db, _: snapshots.moved_ids(db, backend, ids))

    async def add_operator(self, operator: Operator, token: str) -> bool:
        return await self._access.write(operators.add, operator, token)

    async def operators(self) -> list[Operator]:
        return self._access.look_up(operators.every)

    async def remove_operator(self, name: str) -> bool:
        return await self._access.write(operators.remove, name)

    async def operator_for(self, token: str) -> Operator | None:
        return self._access.look_up(operators.for_token, token)

    async def add_sign_in(self, token: str, operator_id: str, lifetime: float) -> None:
        await self._access.write(operators.add_sign_in, token, operator_id, lifetime)

    async def end_sign_in(self, token: str) -> bool:
        return await self._access.write(operators.end_sign_in, token)

    async def newest_calls(
        self, wanted: CallFilter, before: int | None, most: int
    ) -> list[LoggedCall]:
        await self._index_log()
        return await self._access.scan(activity.newest, wanted, before, most)

    async def call_counts(self, since: float) -> list[CallCount]:
        await self._index_log()
        return await self._access.scan(activity.counts, since)

    async def spent(self, most: int) -> list[Spent]:
        return await self._access.scan(activity.spent, time.time(), most)

    async def report_replica(
        self, name: str, digests: Mapping[str, str], lifetime: float
    ) -> dict[str, dict[str, str]]:
        return await self._access.write(activity.report_replica, name, digests, lifetime)

    async def _index_log(self) -> None:
        if self._access.look_up(activity.next_step):
            while await self._access.write(activity.catch_up):
                await asyncio.sleep(0.02)  # So that other processes get the write lock.
