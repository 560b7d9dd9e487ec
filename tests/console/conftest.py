import pytest

from tests.console.rig import Rig
from tests.support.harness import Backstay


@pytest.fixture
def rig(backstay):
    return Rig(backstay)


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    """For tests that do not mind what the others have done."""
    with Backstay(tmp_path_factory.mktemp("console")) as backstay:
        yield Rig(backstay)
