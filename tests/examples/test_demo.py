import re
import subprocess
import sys

from tests.support.waiting import PATIENCE, wait_clear_of_window_edge


def test_the_demo_shows_allowed_limited_and_denied_calls_and_the_log(pytestconfig, tmp_path):
    wait_clear_of_window_edge(window=24 * 3600, needed=PATIENCE)
    done = subprocess.run(
        [sys.executable, pytestconfig.rootpath / "examples" / "demo.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert re.findall(r"^  (\w+) +(\w+)\(", done.stdout, re.MULTILINE) == [
        *[("allowed", "add_memory")] * 3,
        ("limited", "add_memory"),
        ("denied", "list_memories"),
        ("denied", "delete_all_memories"),
        ("allowed", "list_memories"),
    ]
    remaining, log = done.stdout.split("still there")[1].split("$ backstay log", 1)
    assert "Has a cat" in remaining
    assert "cello" not in remaining
    assert log.count("alice") == 7
    assert list(tmp_path.iterdir()) == []
