"""stdio to stdio, 16 calls at once"""

from functools import partial

from benchmarks import peers
from benchmarks.load import StdioClient, cpu, rate, sample
from benchmarks.report import ratio
from benchmarks.rig import ECHO
from benchmarks.subject import Backstay


def measure(rig):
    backstay = Backstay(rig)
    client = backstay.run()
    fastmcp = StdioClient(rig.start_piped(peers.fastmcp("stdio", *ECHO)))
    calls = rig.size(10_000, quick=4000)
    ours, theirs = rig.in_turns(
        partial(sample, client, calls), partial(sample, fastmcp, calls // 20)
    )
    backstay.audit(client)
    yield ratio("CPU per call, against FastMCP", cpu(ours), cpu(theirs), "µs", at_most=1 / 10)
    yield ratio("Calls per second, against FastMCP", rate(ours), rate(theirs), "/s")
