"""A section's folder and processes, and the rounds in which they take turns."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.report import Failed
from scripts.parts import PARTS

PROGRAMS = Path(__file__).with_name("programs")
ECHO = [sys.executable, str(PROGRAMS / "echo_server.py")]
START_SECONDS = 60


class Process:
    """A program under measurement, with its descendants apart from the echo server."""

    def __init__(self, command, stderr_file, **options):
        self._stderr_file = stderr_file
        with stderr_file.open("wb") as stderr:
            self.popen = subprocess.Popen([str(word) for word in command], stderr=stderr, **options)

    def cpu_seconds(self):
        """User and system time, which advances in ticks of 10 ms."""
        return sum(sum(process.cpu_times()[:2]) for process in self._own())

    def resident_mib(self):
        return sum(process.memory_info().rss for process in self._own()) / 2**20

    def failure(self, what):
        said = self._stderr_file.read_text(encoding="utf-8", errors="replace")[-2000:]
        return Failed(f"`{' '.join(self.popen.args)}` {what}\n{said}")

    def stop(self):
        if self.popen.poll() is not None:
            return
        family = self._family()
        if self.popen.stdin:
            with suppress(OSError):
                self.popen.stdin.close()
        else:
            self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(10)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()

    def _family(self):
        root = psutil.Process(self.popen.pid)
        return [root, *root.children(recursive=True)]

    def _own(self):
        if self.popen.poll() is not None:
            raise self.failure("has exited.")
        return [process for process in self._family() if process.cmdline()[1:] != ECHO[1:]]


class Rig(ExitStack):
    """What a section starts ends with it."""

    def __init__(self, quick):
        super().__init__()
        self.quick = quick
        PARTS.mkdir(exist_ok=True)
        # Not the system's temporary folder, which may be in memory and make commits free.
        self._root = self.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir=PARTS))

    def size(self, full, quick):
        return quick if self.quick else full

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._root))

    def start(self, command, **options):
        process = Process(command, self.folder() / "stderr", **options)
        self.callback(process.stop)
        return process

    def start_piped(self, command):
        return self.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def listen(self, command_for, path="/mcp"):
        """Start `command_for(port)`, and return it and its URL once the port is open."""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        process = self.start(command_for(port), stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + START_SECONDS
        while process.popen.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                return process, f"http://127.0.0.1:{port}{path}"
            time.sleep(0.02)
        raise process.failure("did not open its port.")

    def echo_url(self):
        return self.listen(lambda port: [*ECHO, port])[1]

    def in_turns(self, *contenders, rounds=None):
        """Call each once to warm up, then once a round. Return a list of results for each."""
        results = [[] for _ in contenders]
        turns = list(zip(contenders, results, strict=True))
        for _ in range(1 + (rounds or self.size(7, quick=3))):
            for contender, own in turns:
                own.append(contender())
            turns.reverse()  # Nobody always runs in the wake of the same one.
        return [own[1:] for own in results]
