"""Files whose saved edits apply while Backstay runs."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from backstay.errors import BadInput

POLL_SECONDS = 0.25

log = logging.getLogger("backstay")
T = TypeVar("T")


class WatchedFile(Generic[T]):
    """Polls, because that works for renames, links and network disks on every system."""

    def __init__(self, path: Path | None, load: Callable[[Path], T]) -> None:
        self.name = str(path or "")
        self.current: T | None = None
        self.listeners: set[Callable[[], None]] = set()
        self._path, self._load = path, load
        self._other: Path | None = None
        self._tried = self._seen = self._stamp()

    def load(self) -> None:
        """Raise BadInput if the file is broken."""
        if self._path:
            self.current = self._load(self._path)

    async def refresh(self) -> None:
        before, self._seen = self._seen, self._stamp()
        # A file that has changed since the last look may be half written.
        if self._path is None or self._seen == self._tried or self._seen != before:
            return
        self._tried = self._seen
        try:
            loaded = await asyncio.to_thread(self._load, self._path)
        except Exception as error:  # Whatever failed, the next edit must still be noticed.
            cause = error if isinstance(error, BadInput) else type(error).__name__
            log.error(
                "%s\nThe edit to %s is ignored. What was there stays in force.", cause, self.name
            )
            return
        if self._stamp() == self._tried:
            self.current = loaded
            log.info("Reloaded %s.", self.name)
            for listener in list(self.listeners):
                listener()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.refresh()

    def also_watch(self, path: Path) -> None:
        """Name the other file that a load reads. An edit to it counts as an edit to this one."""
        if path != self._other:
            self._other = path
            self._tried = self._seen = (self._tried[0], _stamp_of(path))

    def _stamp(self) -> tuple[object, object]:
        return _stamp_of(self._path), _stamp_of(self._other)


def _stamp_of(path: Path | None) -> tuple[int, ...] | None:
    try:
        status = path.stat() if path else None
    except (OSError, ValueError):
        return None
    return status and (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
