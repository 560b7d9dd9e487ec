import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.harness import ALLOW_ALL, entry

POLICY = {**ALLOW_ALL, "tools": {"wipe": {"action": "require_approval"}, "no": {"action": "deny"}}}


@pytest.fixture
def gate(backstay):
    """Configure the servers `shared` and `own`, whose `wait` answers once this file exists."""
    command = [sys.executable, "-S", Path(__file__).with_name("gated_server.py")]
    backstay.configure(
        shared=entry(command, policy=POLICY, shared=True), own=entry(command, policy=POLICY)
    )
    return backstay.folder / "gate"


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor(32)
    yield threads
    threads.shutdown(wait=False)
