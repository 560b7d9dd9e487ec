"""a wipe and its undo on the example server, with many records against a tenth as many"""

import json
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager

import psutil

from benchmarks.load import StdioClient
from benchmarks.report import Failed, Row
from benchmarks.subject import BACKSTAY
from scripts.parts import ROOT

EXAMPLES = ROOT / "examples"
COLUMNS = "id, user_id, text, created_at"
WIPE = {"name": "delete_all_memories", "arguments": {}}


def measure(rig):
    many = rig.size(100_000, quick=10_000)
    small, large = _wipe_and_undo(rig, many // 10), _wipe_and_undo(rig, many)
    for n, label in enumerate(("Snapshot and wipe", "Undo")):
        detail = f"{large[n]:.1f} s against {small[n]:.1f} s"
        label = f"{label}, {many:,} to {many // 10:,}"
        yield Row(label, large[n] / small[n], "times", detail, at_most=12)
    detail = f"{small[2]:.0f} MiB with {many // 10:,}"
    yield Row("Highest resident memory", large[2], "MiB", detail, at_most=200)


def _wipe_and_undo(rig, count):
    """Return the seconds of each, and Backstay's highest resident memory."""
    folder = rig.folder()
    database, policy, store = folder / "memories.db", folder / "policy.json", folder / "store.db"
    profile = str(EXAMPLES / "memory_profile.yaml")
    keys = {"version": "1", "default": "allow", "profile": profile, "isolate": True}
    policy.write_text(json.dumps(keys), encoding="utf-8")
    command = [*BACKSTAY, "run", "--store", store, "--policy", policy, "--user", "alice", "--"]
    process = rig.start_piped([*command, sys.executable, EXAMPLES / "memory_server.py", database])
    StdioClient(process)
    rows = {(str(uuid.uuid4()), "alice", f"{n:0100}", "2026-01-01T00:00:00") for n in range(count)}

    with closing(sqlite3.connect(database)) as db, _watching(process) as readings:
        with db:
            db.executemany(f"INSERT INTO memories ({COLUMNS}) VALUES (?, ?, ?, ?)", rows)
        began = time.perf_counter()
        undo_id = _wipe(process)
        wiped = time.perf_counter()
        if db.execute("SELECT count(*) FROM memories").fetchone() != (0,):
            raise Failed("The wipe left records.")
        apply = [*BACKSTAY, "undo", "apply", undo_id, "--store", store]
        applied = subprocess.run(apply, capture_output=True, text=True)
        undone = time.perf_counter()
        if applied.returncode or set(db.execute(f"SELECT {COLUMNS} FROM memories")) != rows:
            raise Failed(f"The undo did not bring back the same records.\n{applied.stdout}")
    process.stop()
    return wiped - began, undone - wiped, max(readings) / 2**20


def _wipe(process):
    """Not through the client, whose patience is that of a small call."""
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": WIPE}
    process.popen.stdin.write(json.dumps(request).encode() + b"\n")
    process.popen.stdin.flush()
    reply = process.popen.stdout.readline()
    try:
        return json.loads(reply)["result"]["_meta"]["backstay/undo"]["id"]
    except (KeyError, ValueError):
        raise process.failure(f"gave no undo id: {reply}") from None


@contextmanager
def _watching(process):
    readings, done = [], threading.Event()

    def watch():
        backstay = psutil.Process(process.popen.pid)
        while not done.wait(0.02):
            readings.append(backstay.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        done.set()
