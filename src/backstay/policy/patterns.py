"""Which resources and prompts a policy lets through."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_DOT_SEGMENT = re.compile(r"(?:^|[/\\:=])\.\.?+ *+(?:$|[/\\?#;&])")
_DECODINGS = 4


class Globs:
    """Patterns in which `*` stands for any text. Matching never backtracks."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [pattern.split("*") for pattern in patterns]

    def match(self, text: str) -> bool:
        return any(_matches(pieces, text) for pieces in self._patterns)


def _matches(pieces: list[str], text: str) -> bool:
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    start, end = len(first), len(text) - len(last)
    if start > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (found := text.find(piece, start, end)) < 0:
            return False
        start = found + len(piece)
    return True


def is_plain_uri(uri: str) -> bool:
    """False if a server could resolve the URI to a place that its text does not show."""
    for _ in range(_DECODINGS):
        if _CONTROL.search(uri) or _DOT_SEGMENT.search(uri):
            return False
        if (decoded := unquote(uri)) == uri:
            return True
        uri = decoded
    return False
