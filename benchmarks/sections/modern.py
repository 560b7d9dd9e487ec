"""the sessionless protocol of 2026-07-28 against that of 2025-11-25, over HTTP"""

from functools import partial

from benchmarks.load import cpu, sample
from benchmarks.report import ratio
from benchmarks.subject import Backstay


def measure(rig):
    backstay = Backstay(rig)
    client, calls = backstay.serve(rig.echo_url()), rig.size(5000, quick=1500)

    def turn(modern):
        client.modern = modern
        return sample(client, calls)

    modern, legacy = rig.in_turns(partial(turn, True), partial(turn, False))
    backstay.audit(client)
    yield ratio("CPU per call, modern against legacy", cpu(modern), cpu(legacy), "µs")
