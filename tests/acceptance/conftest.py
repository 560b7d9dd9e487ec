"""These tests use Backstay as it ships: a wheel, installed outside the checkout on its own."""

import os
import venv

import pytest

from scripts import parts
from tests.support.harness import Backstay, entry
from tests.support.wire import HttpClient


def install_wheel(folder):
    offline = ["--no-index", "--find-links", parts.wheelhouse()]
    parts.pip("wheel", *offline, "--no-deps", "--wheel-dir", folder, parts.ROOT)
    venv.create(folder, symlinks=os.name != "nt")
    python = parts.program(folder, "python")
    parts.pip("--python", python, "install", *offline, *folder.glob("backstay-*.whl"))


@pytest.fixture(scope="session")
def installed_command(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # The workers of one run share this.
    return parts.program(parts.install_once(folder / "wheel", None, install_wheel), "backstay")


@pytest.fixture
def backstay(tmp_path, installed_command):
    with Backstay(tmp_path, [installed_command]) as command:
        yield command


@pytest.fixture(params=["run", "serve"])
def host(request):
    return request.param


@pytest.fixture
def protect(backstay, host):
    """Put a stdio server behind each host. Returns a function that opens a session for a user."""

    def protect(command, policy, env=None):
        if host == "run":
            options = ["--policy", policy, "--", *command]
            return lambda user: backstay.run("--user", user, *options, env=env).initialize()

        backstay.configure(upstream=entry(command, policy=policy, env=env or {}))
        url = backstay.serve().url("upstream")
        tokens = {user: backstay.grant("upstream", user) for user in ("alice", "bob")}
        return lambda user: HttpClient(url, tokens[user]).initialize()

    return protect
