"""Run the `backstay` command as a user would, in a folder and on a store of the test's own."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil

from tests.support.waiting import PATIENCE, wait_until
from tests.support.wire import StdioClient

ALLOW_ALL = {"version": "1", "default": "allow"}


class Process:
    """A background process. Its stderr goes to a file, which cannot fill up as a pipe can."""

    def __init__(self, command, stderr_file, **options):
        self.stderr_file = stderr_file
        with stderr_file.open("wb") as stderr:
            self.popen = subprocess.Popen([str(word) for word in command], stderr=stderr, **options)
        self.pid = self.popen.pid
        self.orphans = []

    @property
    def stderr(self):
        return self.stderr_file.read_text(encoding="utf-8", errors="replace")

    def wait_for_stderr(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.stderr)
            assert match or not ended, f"It ended without printing {pattern!r}:\n{self.stderr}"
            return match

        return wait_until(found, f"{pattern!r} in {self.stderr_file}")

    def descendants(self):
        if self.popen.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                return psutil.Process(self.pid).children(recursive=True)
        return []

    def stop(self):
        """Ask it to end, and return its exit status."""
        self.orphans += self.descendants()
        self.popen.terminate()
        return self.popen.wait(PATIENCE)

    def kill(self):
        """`kill -9` this process alone."""
        self.orphans += self.descendants()
        self.popen.kill()
        self.popen.wait(PATIENCE)

    def close(self):
        """Leave nothing running, whatever state the test left it in."""
        self.kill()
        for orphan in self.orphans:
            with contextlib.suppress(psutil.NoSuchProcess):
                orphan.kill()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


class Gateway(Process):
    """A running `backstay serve`."""

    def wait_until_ready(self):
        self.origin, port = self.wait_for_stderr(r"listening on (http://\S+:(\d+))\s").groups()
        self.port = int(port)
        with urllib.request.urlopen(f"{self.origin}/healthz", timeout=PATIENCE) as response:
            assert response.status == 200

    def url(self, server):
        return f"{self.origin}/mcp/{server}/"


class Backstay:
    """`backstay("log", "--json")` runs a command to its end; the methods start lasting ones."""

    def __init__(self, folder, command=(sys.executable, "-m", "backstay")):
        self.folder = Path(folder)
        self.command = [str(word) for word in command]
        self.store = self.folder / "store.db"
        self.env = {**os.environ, "BACKSTAY_STORE": str(self.store), "PYTHONUTF8": "1"}
        self.processes = []

    def __call__(self, *args, status=0, env=None, input=""):
        """Return the finished process. With `status=None`, any exit status will do."""
        done = subprocess.run(
            [*self.command, *map(str, args)],
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
            **self._options(env),
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def _options(self, env):
        return {"cwd": self.folder, "env": {**self.env, **(env or {})}}

    def write(self, name, content):
        """Save text as it is, and any other value as JSON, which is also YAML."""
        path = self.folder / name
        text = content if isinstance(content, str) else json.dumps(content, indent=2, default=str)
        path.write_text(text, encoding="utf-8")
        return path

    def configure(self, **servers):
        """Write backstay.yaml. A `policy` that is a dict is saved as <server>.policy.json."""
        entries = {name: dict(entry) for name, entry in servers.items()}
        for name, entry in entries.items():
            if isinstance(entry.get("policy"), dict):
                entry["policy"] = self.write(f"{name}.policy.json", entry["policy"]).name
        return self.write("backstay.yaml", {"version": "1", "servers": entries})

    def grant(self, server, user="alice", *options):
        """Return a new token. With `user=None`, it is a delegate's."""
        holder = ["--user", user] if user is not None else ["--delegate"]
        return self("grants", "add", server, *holder, *options).stdout.strip()

    def log(self):
        return [json.loads(line) for line in self("log", "--json").stdout.splitlines()]

    def start(self, command, *, env=None, kind=Process, **options):
        """Start any program, such as an upstream. It ends with the test."""
        stderr_file = self.folder / f"process-{len(self.processes)}.stderr"
        options = {"stdin": subprocess.DEVNULL, **self._options(env), **options}
        self.processes.append(process := kind(command, stderr_file, **options))
        return process

    def serve(self, *options, port=0, env=None):
        """Start `backstay serve` on the backstay.yaml of `configure`, and wait until it is up."""
        command = [*self.command, "serve", "--port", port, *options]
        gateway = self.start(command, env=env, kind=Gateway)
        gateway.wait_until_ready()
        return gateway

    def run(self, *args, env=None):
        """Start `backstay run ARGS`, and return a client on its pipes, before any handshake."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return StdioClient(self.start([*self.command, "run", *args], env=env, **pipes))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.close()
            # pytest shows this only for a test that failed.
            print(f"--- stderr of {' '.join(process.popen.args)}\n{process.stderr[-5000:]}")


def entry(command, **keys):
    """A server entry of the configuration, from a command as a list."""
    program, *args = map(str, command)
    return {"command": program, "args": args, **keys}
