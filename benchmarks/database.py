"""A PostgreSQL of the benchmark's own, which flushes every commit."""

import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.report import Failed
from tests.support import postgres


class Database:
    def __init__(self, rig):
        if not (programs := postgres.programs()):
            raise Failed("PostgreSQL is missing. Install it, as with `apt install postgresql`.")
        # Unlike /tmp, this is on a disk. Unlike the checkout, PostgreSQL's own user can enter it.
        folder = rig.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp"))
        self._server = postgres.Postgres(programs, Path(folder))
        self._server.start("fsync=on")
        rig.callback(self._server.stop)
        self.url = self._server.new_database()

    def cpu_seconds(self):
        """Of all its processes, with those that have ended."""
        main = psutil.Process(self._server.pid)
        total = sum(main.cpu_times()[:4])
        for child in main.children():
            with suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:2])
        return total
