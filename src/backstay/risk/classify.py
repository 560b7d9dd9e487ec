"""Rates a tool from its definition alone. docs/classifier.md explains the rules."""

import re

from msgspec import Struct

from backstay.protocol.strict_json import Json

SEVERITIES = ("low", "medium", "high", "critical")
VERBS = {
    ("destructive", "high"): "delete remove drop purge clear",
    ("financial", "critical"): "pay refund charge",
    ("execute", "high"): "run execute reembed",
    ("write", "medium"): "add create update set write",
    ("read", "low"): "get list search read open",
}


class Rating(Struct, frozen=True):
    category: str
    severity: str
    evidence: str


def classify(definition: Json) -> Rating:
    words = re.findall("[a-z]+", str(definition.get("name"))[:200].lower())
    for (category, severity), verbs in VERBS.items():
        for verb in verbs.split():
            if verb in words:
                level = "critical" if "all" in words and category != "read" else severity
                return Rating(category, level, f'Its name says "{verb}".')
    return Rating("other", "medium", "Nothing in its definition says what it does.")
