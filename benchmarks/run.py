"""Measure Backstay beside the tuned FastMCP proxy and nginx.

Exit status: 0 if every target is met, 1 if one is missed, 2 if a measurement failed.
"""

import argparse
import importlib
import os
import pkgutil
import platform
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks import sections
from benchmarks.report import Failed
from benchmarks.rig import Rig

SECTIONS = [module.name for module in pkgutil.iter_modules(sections.__path__)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="fewer calls, rougher figures")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}.")

    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}"
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(2))  # So that the rig stops its processes.
    status = 0
    for name in options.sections or SECTIONS:
        section = importlib.import_module(f"benchmarks.sections.{name}")
        print(f"\n{name}: {section.__doc__.splitlines()[0]}", flush=True)
        try:
            with Rig(options.quick) as rig:
                for row in section.measure(rig):
                    print(row, flush=True)
                    status = max(status, int(row.missed))
        except Failed as failure:
            print(f"Not measured. {failure}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
