"""The rows that a section prints."""

import math
from statistics import median
from typing import NamedTuple


class Failed(Exception):
    """Something is missing or answered wrongly, so there is no figure."""


class Row(NamedTuple):
    label: str
    value: float
    unit: str
    detail: str = ""
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def missed(self):
        return not self.at_least <= self.value <= self.at_most

    def __str__(self):
        target = ""
        for words, bound in ("at least", self.at_least), ("at most", self.at_most):
            if math.isfinite(bound):
                target = f"{'MISSED' if self.missed else 'met'}: {words} {self._shown(bound)}"
        return (
            f"  {self.label:<42}{self._shown(self.value):>12}  {target:<25}{self.detail}".rstrip()
        )

    def _shown(self, value):
        if self.unit == "times" and 0 < value < 0.5:
            return f"1/{1 / value:.3g}"
        return f"{value:.3g} {self.unit}"


def ratio(label, ours, theirs, unit, **target):
    """The median of each round's ratio, so that a busy moment weighs on both sides alike."""
    if not all(theirs):
        raise Failed(f"{label}: a round was too short to be measured.")
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    detail = f"{spread(ours)} against {spread(theirs)} {unit}"
    return Row(label, median(ratios), "times", detail, **target)


def spread(values):
    return f"{median(values):,.0f} ({min(values):,.0f}-{max(values):,.0f})"
