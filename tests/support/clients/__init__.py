"""Drive each official client. A driver reads a job on stdin and prints what the client saw.

The job has `calls`, and either `command` and `env`, or `url` and `token`. The report has the
protocol `version`, the names of the `tools`, and the calls' `results`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from scripts import parts
from tests.support.outside import part
from tests.support.waiting import PATIENCE

HERE = Path(__file__).parent


def use_client(name, calls, **connection):
    """`name` is py1, py2, ts1 or ts2. With "-auto", a 2.x client tries the modern era first."""
    client, _, mode = name.partition("-")
    env = dict(os.environ)
    if client == "py1":
        command = [part(parts.mem0_python), HERE / "python1.py"]
    elif client == "py2":
        command = [sys.executable, HERE / "python2.py"]
    else:
        command = [part(parts.node), HERE / "typescript.cjs", client]
        env["NODE_PATH"] = str(part(parts.node_modules))
    job = json.dumps({"mode": mode or "legacy", "calls": calls, **connection}, default=str)
    done = subprocess.run(
        command, input=job, env=env, capture_output=True, encoding="utf-8", timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)
