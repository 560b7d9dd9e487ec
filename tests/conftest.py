import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's policies and tool lists, which the project does not hold."""
    folder = os.environ.get("BACKSTAY_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("outside test data is missing: set BACKSTAY_TEST_DATA to its folder")
    return Path(folder).resolve()
