import sys

import pytest

from backstay.gateway.oauth import sealing
from backstay.gateway.oauth.sealing import Seal
from backstay.guard.backend import NotSent


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sealing, "_key_file", lambda: tmp_path / "token.key")
    return tmp_path / "token.key"


def test_tokens_open_only_for_their_own_account_and_unchanged():
    sealed = Seal("one", False, create=True).close(b"secret")
    assert Seal("one", False, create=True).open(sealed) == b"secret"
    for account, data in (("two", sealed), ("one", sealed[:-1]), ("one", b"")):
        with pytest.raises(NotSent, match="another key"):
            Seal(account, False).open(data)


def test_an_unfit_key_is_refused(key_file, monkeypatch):
    with pytest.raises(NotSent, match="cannot be used"):
        Seal("one", False)
    Seal("one", False, create=True)
    with pytest.raises(NotSent, match="Replicas share this store"):
        Seal("one", True)
    if sys.platform != "win32":
        key_file.chmod(0o640)
        with pytest.raises(NotSent, match="chmod 600"):
            Seal("one", False)
    monkeypatch.setenv("BACKSTAY_TOKEN_KEY", "short")
    with pytest.raises(NotSent, match="at least 32"):
        Seal("one", True)
