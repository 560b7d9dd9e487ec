"""Fuzz our JSON, message and framing code with atheris: `run.py [--seconds N] [TARGET...]`.

The checks are those of the property tests. An input that fails one is saved in .parts/fuzz/,
and `run.py --replay FILE TARGET` runs it again.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

with atheris.instrument_imports(include=["backstay", "tests", "json"]):
    from tests.protocol import oracle

from tests.protocol.strategies import FRAGMENTS  # noqa: E402

SEEDS = [
    b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":[1.5]},'
    b'"_meta":{"progressToken":"\\ud83d\\ude00"}}}',
    b'{"jsonrpc":"2.0","id":"1","result":{"content":[]}}',
    b'{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"\xc3\xa9"}}',
    b"[" * 100 + b"]" * 100,
    b"\x02\x05\x09\xef\xbb\xbfevent: a\r\nid: 1\rretry: 5\ndata: b\ndata\n: c\n\n",
]
WORDS = [*FRAGMENTS, b'"params":', b'"_meta":', b'"result":', b'"error":', b"data:", b"\r\n"]


def check_framing(data):
    """The first three bytes choose the chunks and the limit."""
    first, second, limit = data[:3].ljust(3)
    for check in oracle.check_lines, oracle.check_events:
        check(data[3:], [first + 1, second], 4 * limit + 1)


TARGETS = {"json": oracle.check_json, "messages": oracle.check_message, "framing": check_framing}


def fuzz(target, seconds):
    """libFuzzer ends the process when it is done."""
    folder = ROOT / ".parts" / "fuzz" / target
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for n, seed in enumerate(SEEDS):
        (corpus / f"seed-{n}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=2048", "-rss_limit_mb=1024"]
    files = [f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/", str(corpus)]
    report = ["-verbosity=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *limits, *report, *files], TARGETS[target])
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    options = parser.parse_args()
    targets = options.targets or list(TARGETS)
    if set(targets) - set(TARGETS) or options.seconds < 1:
        parser.error(f"give at least one second, and targets among {', '.join(TARGETS)}.")
    if options.replay:
        for target in targets:
            TARGETS[target](options.replay.read_bytes())
        return 0
    if len(targets) == 1:
        return fuzz(targets[0], options.seconds)
    failed = []
    for target in targets:
        print(f"Fuzzing {target} for {options.seconds} seconds", file=sys.stderr)
        if subprocess.call([sys.executable, __file__, f"--seconds={options.seconds}", target]):
            failed.append(target)
    return f"Faults were found in: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
