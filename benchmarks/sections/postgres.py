"""HTTP to HTTP on PostgreSQL, and what a call costs the database"""

from functools import partial
from statistics import median

from benchmarks import peers
from benchmarks.database import Database
from benchmarks.load import AT_ONCE, HttpClient, cpu, rate, sample
from benchmarks.report import Row, ratio, spread
from benchmarks.subject import Backstay


def measure(rig):
    upstream, database = rig.echo_url(), Database(rig)
    backstay = Backstay(rig, store=database.url)
    client = backstay.serve(upstream)
    fastmcp = HttpClient(*rig.listen(partial(peers.fastmcp, "http", upstream)))
    calls = rig.size(5000, quick=1500)

    def with_database(calls, at_once):
        before = database.cpu_seconds()
        ours = sample(client, calls, at_once)
        return ours, (database.cpu_seconds() - before) / calls * 1e6

    together, alone, theirs = rig.in_turns(
        partial(with_database, calls, AT_ONCE),
        partial(with_database, calls // 5, 1),
        partial(sample, fastmcp, calls // 10),
    )
    backstay.audit(client)
    ours = [each for each, _ in together]
    yield ratio("CPU per call, against FastMCP", cpu(ours), cpu(theirs), "µs", at_most=1 / 4)
    yield ratio("Calls per second, against FastMCP", rate(ours), rate(theirs), "/s")
    for how, rounds in (f"{AT_ONCE} at once", together), ("one at a time", alone):
        costs = [cost for _, cost in rounds]
        estimate = f"{spread(costs)} µs: an estimated {1e6 / median(costs):,.0f} calls/s a core"
        yield Row(f"Database CPU per call, {how}", median(costs) / 1000, "ms", estimate)
