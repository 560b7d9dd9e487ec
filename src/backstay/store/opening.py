"""Find the store that a person means, and open it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from backstay.store.contract import Store, UnusableStore
from backstay.store.sqlite.store import SqliteStore


@asynccontextmanager
async def open_store(location: str | None, *, create: bool = True) -> AsyncIterator[Store]:
    loop = asyncio.get_running_loop()
    store = await asyncio.to_thread(SqliteStore, _path(location), create, loop)
    try:
        store.start()
        yield store
    finally:
        await store.close()


def default_path() -> Path:
    from platformdirs import user_data_path

    return user_data_path("backstay", appauthor=False) / "store.db"


def _path(location: str | None) -> Path:
    if not location:
        return default_path()
    if "://" in location:
        # A URL may hold a password, so it is not repeated.
        raise UnusableStore(
            "A store at a URL, such as PostgreSQL, is not supported. "
            "Give the path of a SQLite file."
        )
    return Path(location)
