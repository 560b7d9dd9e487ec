import time
from types import SimpleNamespace

import pytest

from backstay.store.opening import open_store


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture(params=["sqlite"])
def location(path):
    """An empty store of each kind."""
    return str(path)


@pytest.fixture
async def store(location):
    async with open_store(location) as store:
        yield store


@pytest.fixture
def clock(monkeypatch):
    """The store's clock. It stands at the start of a day until the test moves it."""
    clock = SimpleNamespace(now=20_000 * 86_400.0)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock
