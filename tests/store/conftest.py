import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from backstay.store.opening import open_store
from tests.store.helpers import is_postgres, sql, write_calls


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return str(path)
    # A schema is much quicker to make and remove than a database.
    url, name = request.getfixturevalue("shared_database"), f"test_{uuid4().hex}"
    sql(url, f"CREATE SCHEMA {name}")
    return f"{url}?options=-csearch_path%3D{name}"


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
            sql(self._url, f"UPDATE test_clock SET now = {now}")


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
        f"CREATE TABLE test_clock AS SELECT {clock.now}::float8 AS now",
        "CREATE OR REPLACE FUNCTION clock() RETURNS float8 RETURN (SELECT now FROM test_clock)",
    )
    return clock
