"""from launch to the reply to `initialize`, on stdio, with a child to start"""

import time
from functools import partial

from benchmarks import peers
from benchmarks.load import StdioClient
from benchmarks.report import ratio
from benchmarks.rig import ECHO
from benchmarks.subject import Backstay


def measure(rig):
    command = peers.fastmcp("stdio", *ECHO)
    ours, theirs = rig.in_turns(
        partial(_milliseconds, Backstay(rig).run),
        partial(_milliseconds, lambda: StdioClient(rig.start_piped(command))),
    )
    yield ratio("Time, against FastMCP", ours, theirs, "ms", at_most=1 / 3)


def _milliseconds(launch):
    began = time.perf_counter()
    client = launch()
    took = time.perf_counter() - began
    client.drive(1)
    client.process.stop()
    return took * 1000
