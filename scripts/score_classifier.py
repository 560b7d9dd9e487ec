"""Scores the tool classifier against the labels that servers' authors gave their own tools.

    python scripts/score_classifier.py [--errors] TOOLS.jsonl

docs/classifier.md describes the file and the measures.
"""

import argparse
import json
from pathlib import Path

from backstay.risk.classify import classify

CAN_DELETE = Path(__file__).parent.parent / "tests" / "risk" / "can_delete.txt"

# Each measure: the rows that it is taken over, and those of them that count against us.
MEASURES = {
    "not read-only, called Read": (lambda r: r["label"] != "read", lambda r: r["ours"] == "read"),
    "read-only, called otherwise": (lambda r: r["label"] == "read", lambda r: r["ours"] != "read"),
    "can delete, not Destructive": (lambda r: r["deletes"], lambda r: r["ours"] != "destructive"),
    "Destructive, not so labelled": (
        lambda r: r["ours"] == "destructive",
        lambda r: r["label"] != "destructive",
    ),
}


def rated_rows(path):
    deleting = set(CAN_DELETE.read_text("utf-8").splitlines())
    with path.open(encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["label"]]
    for row in rows:
        definition = {key: row.get(key) for key in ("name", "description", "inputSchema")}
        row["ours"] = classify(definition).category
        row.setdefault("deletes", f"{row['server']} {row['name']}" in deleting)
    return rows


def errors(rows):
    """For each measure, the wrong rows and the number that it is taken over."""
    for measure, (applies, is_wrong) in MEASURES.items():
        base = list(filter(applies, rows))
        yield measure, list(filter(is_wrong, base)), len(base)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", type=Path, metavar="TOOLS.jsonl")
    parser.add_argument("--errors", action="store_true", help="name the wrong tools")
    options = parser.parse_args()
    if not options.tools.is_file():
        parser.error(f"there is no file {options.tools}")
    rows = rated_rows(options.tools)
    print(f"{len(rows)} tools from {len({row['source'] for row in rows})} sources")
    for measure, wrong, total in errors(rows):
        print(f"  {measure:30} {len(wrong):3} of {total:4}  {len(wrong) / max(total, 1):6.1%}")
        for row in wrong if options.errors else ():
            print(f"    {row['server']} {row['name']}: {row['ours']}")


if __name__ == "__main__":
    main()
