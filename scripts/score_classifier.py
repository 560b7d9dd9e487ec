"""Scores the tool classifier against the labels that servers' authors gave their own tools.

    BACKSTAY_TEST_DATA=FOLDER python scripts/score_classifier.py [--errors]

FOLDER holds tool-corpus/tools.jsonl. docs/classifier.md explains the split and the measures.
"""

import argparse
import hashlib
import json
import os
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


def rated_rows(folder):
    deleting = set(CAN_DELETE.read_text("utf-8").splitlines())
    with (Path(folder) / "tool-corpus" / "tools.jsonl").open(encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if row["label"]]
    for row in rows:
        definition = {key: row.get(key) for key in ("name", "description", "inputSchema")}
        row["ours"] = classify(definition).category
        row["deletes"] = f"{row['server']} {row['name']}" in deleting
    return rows


def split(rows):
    """Every third source in the order of their hashes was held out, so nobody picked them."""
    sources = {row["source"] for row in rows}
    held = sorted(sources, key=lambda source: hashlib.sha256(source.encode()).digest())[::3]
    return {
        "tuning": [row for row in rows if row["source"] not in held],
        "once held out": [row for row in rows if row["source"] in held],
    }


def errors(rows):
    """For each measure, the wrong rows and the number that it is taken over."""
    for measure, (applies, is_wrong) in MEASURES.items():
        base = list(filter(applies, rows))
        yield measure, list(filter(is_wrong, base)), len(base)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--errors", action="store_true", help="name the tuning set's wrong tools")
    options = parser.parse_args()
    folder = os.environ.get("BACKSTAY_TEST_DATA", "")
    if not (Path(folder) / "tool-corpus" / "tools.jsonl").is_file():
        parser.error("set BACKSTAY_TEST_DATA to the folder that holds tool-corpus/tools.jsonl")
    for part, rows in split(rated_rows(folder)).items():
        print(f"{part}: {len(rows)} tools from {len({row['source'] for row in rows})} sources")
        for measure, wrong, total in errors(rows):
            print(f"  {measure:30} {len(wrong):3} of {total:3}  {len(wrong) / total:6.1%}")
            if options.errors and part == "tuning":
                for row in wrong:
                    print(f"    {row['server']} {row['name']}: {row['ours']}")


if __name__ == "__main__":
    main()
