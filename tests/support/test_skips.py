import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize(("ci", "status"), [("true", 1), ("", 0)])
def test_a_skip_is_named_and_fails_only_ci(pytestconfig, tmp_path, workers, ci, status):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('get Node')")
    env = {"CI": ci, "PYTHONPATH": str(pytestconfig.rootpath), "PYTEST_ADDOPTS": ""}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The others are slow to import.
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "xdist", "-p", "tests.support.skips", "-n", workers],
        cwd=tmp_path,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert "1 skipped: get Node" in done.stdout
    assert done.returncode == status
