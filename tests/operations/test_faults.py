"""Each fault strikes two real replicas under load.

Leaving `Load` waits for service to return by itself, and then checks that no call passed unjudged
or unlogged, no limit was exceeded, no approval was used twice and no acknowledged record was lost.
"""

import os
import sqlite3
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import psycopg
import pytest

from tests.operations.cable import Cable
from tests.operations.cluster import YEAR, readiness, start_together, use_store
from tests.operations.load import POLICY, SERVER, TOOLS, Load
from tests.support.harness import Backstay, entry
from tests.support.recording_server import RecordingServer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The faults are made on Linux only")

UNREACHABLE = "the store postgresql://.*Check that it is running, and can be reached"

on_both = pytest.mark.parametrize("world", ["sqlite", "postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("world", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("world", ["postgres"], indirect=True)


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    """The replicas of each store live through one fault after another."""
    made = {}
    yield made
    for world in made.values():
        world.backstay.__exit__()
        if world.cable:
            world.cable.close()


@pytest.fixture
def world(request, worlds, tmp_path_factory):
    if request.param not in worlds:
        postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
        worlds[request.param] = make_world(tmp_path_factory.mktemp(request.param), postgres)
    return worlds[request.param]


def make_world(folder, postgres):
    backstay, upstream = Backstay(folder), RecordingServer(folder, TOOLS)
    policy = backstay.write("policy.yaml", POLICY)
    backstay.configure(**{SERVER: entry(upstream.command, policy=policy, shared=True)})
    cable, first = None, {}
    if postgres:
        use_store(backstay, postgres.new_database())
        cable = Cable(postgres.port)  # Only the first replica's connections run through it.
        first["BACKSTAY_STORE"] = backstay.store.replace(f":{postgres.port}/", f":{cable.port}/")
    replicas = start_together(backstay, first, {})
    return SimpleNamespace(
        backstay=backstay,
        policy=policy,
        postgres=postgres,
        cable=cable,
        replicas=replicas,
        load=lambda *chosen: Load(backstay, upstream, chosen or replicas),
    )


@contextmanager
def mended_by(mend):
    try:
        yield
    finally:
        mend()


def wait_for_outage(load, cause, *replicas):
    load.wait_for_answer("store is not working")
    for replica in replicas or load.replicas:
        load.wait_for_report(replica, cause)
        wait_until(lambda replica=replica: readiness(replica) == 503, "/readyz to fail")


def servers_of(replica):
    return [each for each in replica.descendants() if "recording_server" in each.cmdline()[1]]


@on_both
def test_a_replica_is_killed(world):
    with world.load() as load:
        world.replicas[1].kill()
        load.wait_for_answer("ConnectionRefused")
        world.replicas[1] = load.replicas[1] = world.backstay.serve()


@on_both
def test_a_server_dies(world):
    with world.load() as load:
        [server] = servers_of(world.replicas[0])
        server.suspend()  # So that calls are in flight when it dies.
        time.sleep(0.3)
        server.kill()
        load.wait_for_answer(f"The server {SERVER} .*may have run")


@on_both
def test_a_server_hangs(world):
    [impatient] = start_together(world.backstay, {"BACKSTAY_MAX_CALL_SECONDS": "2"})
    with mended_by(impatient.stop), world.load(impatient, world.replicas[1]) as load:
        [server] = servers_of(impatient)
        server.suspend()
        with mended_by(server.resume):
            load.wait_for_answer("did not answer in 2 seconds.*may have run")


@on_both
def test_a_clock_jumps(world):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library:
        pytest.skip("libfaketime is missing: install it, as with `apt-get install libfaketime`")
    clock = world.backstay.write("clock", "+0")
    faked = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    # With SQLite, the process's clock is the store's, so a jump out of the window opens another.
    into_window = int(time.time() % YEAR)
    within = [min(3600, YEAR - into_window - 300), -min(3600, into_window)]
    [replica] = start_together(world.backstay, faked)
    with mended_by(replica.stop), world.load(replica, world.replicas[1]) as load:
        for jump in [*([YEAR, -YEAR] if world.postgres else within), 0]:
            world.backstay.write("clock.new", f"{jump:+}").replace(clock)
            load.wait_for_clock(replica, jump)


@on_both
def test_a_policy_is_saved_half_written(world):
    # Without its last line, `version`, what is left would be a valid policy that allows more.
    cuts = [POLICY.index("  work:"), POLICY.index("args.forbidden"), 0]
    with world.load() as load:
        with mended_by(lambda: world.policy.write_text(POLICY)):
            for count, cut in enumerate(cuts, 1):
                world.policy.write_text(POLICY[:cut])
                for replica in world.replicas:
                    load.wait_for_report(replica, rf"(?s)(policy\.yaml.*?is ignored.*?){{{count}}}")
        load.wait_for_report(world.replicas[0], "Reloaded")


@on_sqlite
def test_the_file_is_locked(world):
    with world.load() as load, closing(sqlite3.connect(world.backstay.store, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        wait_for_outage(load, "Another program holds its lock")


@on_sqlite
def test_the_disk_is_full(world):
    def limit_files(size):
        for replica in world.replicas:
            psutil.Process(replica.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    with world.load() as load, mended_by(lambda: limit_files(psutil.RLIM_INFINITY)):
        # The limit also covers the file of a replica's stderr, which must take the message.
        limit_files(max(len(replica.stderr) for replica in world.replicas) + 50_000)
        wait_for_outage(load, "Check that its disk works and has space")


@on_sqlite
def test_the_file_is_damaged(world):
    path = world.backstay.store
    with world.load() as load, path.open("r+b", buffering=0) as file:
        with closing(sqlite3.connect(path, 60)) as lock, closing(sqlite3.connect(path)) as db:
            lock.execute("BEGIN IMMEDIATE")
            [[version]], [[page]] = (
                db.execute("PRAGMA user_version"),
                db.execute("PRAGMA page_size"),
            )
            wait_until(lambda: len(set(db.execute("PRAGMA wal_checkpoint").fetchone()[1:])) == 1)
            sound = file.read()[page:]
            os.pwrite(file.fileno(), b"\xff" * len(sound), page)
            lock.execute(f"PRAGMA user_version = {version}")  # A write makes all drop their caches.
            lock.commit()
        with mended_by(lambda: os.pwrite(file.fileno(), sound, page)):
            wait_for_outage(load, "malformed. Restore it from a backup")


@on_sqlite
@pytest.mark.parametrize(("name", "is_replaced"), [("store.db", True), ("store.db-wal", False)])
def test_a_file_is_taken_away(world, name, is_replaced):
    path = world.backstay.folder / name
    with world.load() as load:
        away = path.rename(path.with_name("away"))
        with mended_by(lambda: away.replace(path)):
            if is_replaced:
                path.touch()
            wait_for_outage(load, f"{name} was deleted, moved or replaced")


@on_postgres
def test_the_database_restarts(world):
    with world.load() as load:
        world.postgres.stop()
        with mended_by(world.postgres.start):
            wait_for_outage(load, UNREACHABLE)


@on_postgres
def test_the_database_crashes(world):
    def crash_is_reported():
        """PostgreSQL ends its other processes and recovers, at times before any call notices."""
        with suppress(psycopg.OperationalError), closing(psycopg.connect(location)) as db:
            psutil.Process(db.info.backend_pid).kill()
        time.sleep(1)
        cause = "the store postgresql://.*(connection|recovery)"
        return load.was_told("store is not working") and load.has_reported(world.replicas[1], cause)

    location = world.backstay.store
    with world.load() as load:
        wait_until(crash_is_reported)


@on_postgres
@pytest.mark.parametrize("fault", [Cable.cut, Cable.go_silent])
def test_a_connection_is_cut(world, fault):
    with world.load() as load, mended_by(world.cable.mend):
        fault(world.cable)
        wait_for_outage(load, UNREACHABLE, world.replicas[0])
        load.wait_for_service(world.replicas[1])


@on_postgres
def test_the_tables_are_locked(world):
    tables = "SELECT string_agg(relid::regclass::text, ',') FROM pg_stat_user_tables"

    def lock_all():
        try:
            return db.execute(f"LOCK {db.execute(tables).fetchone()[0]} IN EXCLUSIVE MODE NOWAIT")
        except psycopg.errors.LockNotAvailable:
            return db.rollback()

    with world.load() as load, psycopg.connect(world.backstay.store) as db:
        wait_until(lock_all)
        wait_for_outage(load, "Another program holds a lock")


@on_postgres
def test_the_database_has_no_room(world):
    """Hosted databases turn read-only when their disk is nearly full."""

    def set_read_only(value):
        db.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        db.execute("SELECT pg_reload_conf()")

    with (
        world.load() as load,
        psycopg.connect(world.backstay.store, autocommit=True) as db,
        mended_by(lambda: set_read_only("DEFAULT")),
    ):
        set_read_only("on")
        wait_for_outage(load, "read-only")
