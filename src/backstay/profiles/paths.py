"""How a profile picks values (JSONPath), and builds them (templates)."""

import re
from collections.abc import Collection
from typing import Any

from backstay.documents import Node
from backstay.protocol.strict_json import Json

_PLAIN_START = re.compile(r"\$((?:\.[A-Za-z_]\w*)+)")
_ROOTS = re.compile(r"\$\.(\w+)")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


class Misshapen(Exception):
    """A value is not of the shape that the profile expects. The message never quotes it."""


class Path:
    """JSONPath that starts with plain names, such as $.result.items[?@.name in $.args.names]."""

    def __init__(self, node: Node, roots: Collection[str]) -> None:
        self.text = node.text()
        if not (start := _PLAIN_START.match(self.text)):
            raise node.error(f"a path starts with one of {_listed(roots)}.")
        self.roots = frozenset(_ROOTS.findall(_QUOTED.sub("", self.text)))
        if unknown := self.roots.difference(roots):
            raise node.error(f"$.{min(unknown)} has no value here. Use one of {_listed(roots)}.")
        self._keys = start[1].split(".")[1:]
        self._rest = self.text[start.end() :]
        # Most paths need no more than their start, which spares each record the library.
        self._query = None if self._rest in ("", "[*]") else _compiled(node)
        self.is_single = self._query.singular_query() if self._query else not self._rest

    def value(self, context: Json) -> Any:
        """The one value, or None. A path that can match several gives a list."""
        if not self._rest:
            return self._start(context)
        found = self.matches(context)
        return next(iter(found), None) if self.is_single else found

    def matches(self, context: Json) -> list[Any]:
        start = self._start(context)
        if start is None:
            return []
        if self._query:
            return [match for match in self._query.findall(context) if match is not None]
        return [start] if not self._rest else start if isinstance(start, list) else []

    def expect(self, context: Json) -> list[Any]:
        """As `matches`, but an absent list is not taken for an empty one."""
        start = self._start(context)
        if start is None or (self._rest.startswith(("[*", "[?")) and not isinstance(start, list)):
            raise Misshapen(f"it has nothing that fits {self.text}")
        return self.matches(context)

    def _start(self, value: Any) -> Any:
        for key in self._keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value


class Template:
    """A value in which each text that starts with `$.` is a path.

    What a path does not find is left out, and so is a map or a list that this leaves empty.
    """

    def __init__(self, node: Node, roots: Collection[str]) -> None:
        self.roots: set[str] = set()
        self._shape = self._read(node, roots)

    def fill(self, context: Json) -> Any:
        return _filled(self._shape, context)

    def _read(self, node: Node, roots: Collection[str]) -> Any:
        if isinstance(node.value, dict):
            return {key: self._read(child, roots) for key, child in node.entries().items()}
        if isinstance(node.value, list):
            return [self._read(child, roots) for child in node.items()]
        if isinstance(node.value, str) and node.value.startswith("$."):
            path = Path(node, roots)
            self.roots |= path.roots
            return path
        return node.value


def _filled(shape: Any, context: Json) -> Any:
    if isinstance(shape, Path):
        return shape.value(context)
    if isinstance(shape, dict) and shape:
        filled = {key: _filled(inner, context) for key, inner in shape.items()}
        return {key: value for key, value in filled.items() if value is not None} or None
    if isinstance(shape, list) and shape:
        return [value for inner in shape if (value := _filled(inner, context)) is not None] or None
    return shape


def _compiled(node: Node) -> Any:
    import jsonpath

    try:
        return jsonpath.compile(node.text())
    except (jsonpath.JSONPathError, RecursionError, re.error) as error:
        raise node.error(f"this is not JSONPath: {str(error).splitlines()[0]}.") from None


def _listed(roots: Collection[str]) -> str:
    return ", ".join(f"$.{root}" for root in roots)
