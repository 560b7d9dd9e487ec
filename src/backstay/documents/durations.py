"""Lengths of time, as people write them."""

import re

from backstay.documents.node import Node

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_DAYS = 36_500


def parse_duration(text: str) -> float:
    """The seconds in "45s", "15m", "12h" or "30d"."""
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([smhd])", text.strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a duration. Write one like 45s, 15m, 12h or 30d.")
    seconds = float(match[1]) * _SECONDS[match[2]]
    if not 0 < seconds <= _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{text!r} must be above zero and at most {_LONGEST_DAYS}d.")
    return seconds


def read_duration(node: Node) -> float:
    """As `parse_duration`. In a file, a bare number is in seconds."""
    if isinstance(node.value, dict | list | bool | None):
        raise node.expected("a duration such as 45s or 15m")
    try:
        return parse_duration(node.value if isinstance(node.value, str) else f"{node.value}s")
    except ValueError as error:
        raise node.error(str(error)) from None
