"""A real PostgreSQL on loopback: one server for each test process, one database for each test."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import PATIENCE, free_port, wait_until

SETTINGS = ("fsync=off", "listen_addresses=127.0.0.1", "unix_socket_directories=")


def programs():
    """The folder of the server's programs. Debian keeps them off the PATH."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, key=lambda p: float(p.parts[-3]), default=None)
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._numbers = itertools.count(1)
        self.port = free_port()
        self._options = {"cwd": folder}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            self._options |= {"user": "nobody", "extra_groups": []}
        self._run(
            *("initdb", "data", "--username=postgres", "--auth=trust", "--no-sync"),
            *("--encoding=UTF8", "--locale=C"),
        )

    def start(self, *settings):
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        log = self._folder / "log"
        with log.open("ab") as stderr:
            self._server = subprocess.Popen(
                [*command, *(f"--{setting}" for setting in (*SETTINGS, *settings))],
                stderr=stderr,
                **self._options,
            )

        def is_ready():
            assert self._server.poll() is None, log.read_text(errors="replace")
            return self._run("pg_isready", *self._address(), check=False).returncode == 0

        wait_until(is_ready, "PostgreSQL to start")

    @property
    def pid(self):
        return self._server.pid

    def stop(self):
        self._server.send_signal(signal.SIGINT)  # This one does not wait for clients to leave.
        self._server.wait(PATIENCE)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        self._run("createdb", *self._address(), name)
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _address(self):
        return "--host=127.0.0.1", f"--port={self.port}", "--username=postgres"

    def _run(self, program, *args, check=True):
        done = subprocess.run(
            [self._programs / program, *args], capture_output=True, text=True, **self._options
        )
        assert done.returncode == 0 or not check, done.stderr
        return done


@pytest.fixture(scope="session")
def postgres():
    if not (found := programs()):
        pytest.skip("PostgreSQL is missing: install it, as with `apt-get install postgresql`")
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="backstay-postgres-") as folder:
        server = Postgres(found, Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
