import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from backstay.store.opening import open_store
from tests.store.helpers import is_postgres, sql, write_calls


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, path):
    """An empty store of each kind."""
    return str(path) if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def store(location):
    async with open_store(location) as store:
        yield store


class Clock:
    """The store's clock. It stands at the start of a day until the test moves it."""

    def __init__(self, url=None):
        self._url = url
        self._now = 20_000 * 86_400.0

    @property
    def now(self):
        return self._now

    @now.setter
    def now(self, now):
        self._now = now
        if self._url:
            sql(self._url, f"UPDATE clock.time SET now = {now}")


@pytest.fixture
def clock(location, monkeypatch):
    """On PostgreSQL this process keeps the real time, which the store must not go by."""
    if not is_postgres(location):
        clock = Clock()
        monkeypatch.setattr(time, "time", lambda: clock.now)
        return clock
    clock = Clock(location)
    with ThreadPoolExecutor() as apart:  # From any event loop that is running.
        apart.submit(write_calls, location).result()
    sql(
        location,
        "CREATE SCHEMA clock",
        f"CREATE TABLE clock.time AS SELECT {clock.now}::float8 AS now",
        "CREATE OR REPLACE FUNCTION clock() RETURNS float8 RETURN (SELECT now FROM clock.time)",
    )
    return clock
