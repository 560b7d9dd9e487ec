"""This process's side of leases: its own line for each key, of which the first has a row."""

import asyncio
import itertools
import secrets
from collections import OrderedDict
from contextlib import suppress

from backstay.store.contract import Lease
from backstay.store.sql import leases
from backstay.store.sql.database import Database

RENEW_SECONDS = 1.0
POLL_SECONDS = 0.01


class Leasing:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._process = secrets.token_hex(8)
        self._numbers = itertools.count()
        # By key, then by holder. An event is set when its holder comes first.
        self._lines: dict[str, OrderedDict[str, asyncio.Event]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, key: str, patience: float) -> Lease | None:
        if patience <= 0 and await self.is_leased(key):
            return None
        lease = Lease(key, f"{self._process}-{next(self._numbers)}")
        held = False
        try:
            held = await self._wait_in_line(lease, self._loop.time() + patience)
        finally:
            if not held:
                self.release(lease)
        return lease if held else None

    def release(self, lease: Lease) -> None:
        line = self._lines.get(lease.key)
        if line is None or lease.holder not in line:
            return
        if line.pop(lease.holder).is_set():
            # Writes keep their order, so this also undoes a claim that is still on its way.
            self._database.write_unawaited(leases.leave, lease.holder)
        if line:
            next(iter(line.values())).set()
        else:
            del self._lines[lease.key]

    async def is_leased(self, key: str) -> bool:
        # A row of our own may be that of a lease that was released a moment ago.
        return key in self._lines or any(
            not holder.startswith(self._process)
            for holder in await self._database.look_up(leases.holders, key)
        )

    def close(self) -> None:
        """Those who still wait wake up to find the store closed."""
        if self._timer:
            self._timer.cancel()
        for key, line in list(self._lines.items()):
            for holder in list(line):
                self.release(Lease(key, holder))

    async def _wait_in_line(self, lease: Lease, deadline: float) -> bool:
        line = self._lines.setdefault(lease.key, OrderedDict())
        first = line[lease.holder] = asyncio.Event()
        if len(line) == 1:
            first.set()
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await first.wait()
            if not first.is_set():
                return False
        if self._timer is None:
            self._timer = self._loop.call_later(RENEW_SECONDS, self._renew)
        while not await self._database.write(leases.claim, lease):
            while await self._database.look_up(leases.is_behind, lease):
                if self._loop.time() >= deadline:
                    return False
                await asyncio.sleep(POLL_SECONDS)
        return True

    def _renew(self) -> None:
        self._timer = None
        if holders := [next(iter(line)) for line in self._lines.values()]:
            self._database.write_unawaited(leases.renew, holders)
            self._timer = self._loop.call_later(RENEW_SECONDS, self._renew)
