"""resident memory of `serve`"""

from functools import partial

from benchmarks import peers
from benchmarks.load import HttpClient
from benchmarks.report import Row, ratio
from benchmarks.subject import Backstay

STEPS = 10


def measure(rig):
    upstream, backstay = rig.echo_url(), Backstay(rig)
    client, calls = backstay.serve(upstream), rig.size(200_000, quick=30_000)
    readings = []
    for _ in range(STEPS):
        client.drive(calls // STEPS)
        readings.append(client.process.resident_mib())
    backstay.audit(client)
    fastmcp = HttpClient(*rig.listen(partial(peers.fastmcp, "http", upstream)))
    fastmcp.drive(1000)

    peak = max(readings)
    yield Row(f"Highest over {calls:,} calls", peak, "MiB", at_most=80)
    # By the third reading, SQLite's page cache has filled.
    trend = " ".join(f"{reading:.1f}" for reading in readings)
    label = f"Growth after call {3 * calls // STEPS:,}"
    yield Row(label, round(readings[-1] - readings[2], 1), "MiB", trend, at_most=1)
    yield ratio(
        "Against FastMCP after 1,000 calls", [peak], [fastmcp.process.resident_mib()], "MiB"
    )
