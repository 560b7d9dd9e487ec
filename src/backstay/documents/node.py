"""A value in a file, which knows its line and can say what is wrong with it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from backstay.errors import BadInput, printable


class Node(Struct):
    """A key with nothing after it reads as an empty map or list."""

    file: str
    line: int  # In a map, the line of the key.
    value: Any
    children: "dict[str, Node] | list[Node] | None" = None
    key: str | None = None

    def locate(self, message: str) -> str:
        return printable(f"{self.file}:{self.line}: {message}")

    def error(self, message: str) -> BadInput:
        return BadInput(self.locate(message))

    def expected(self, wanted: str, fix: str = "") -> BadInput:
        # The value stays out of the message, because a configuration can hold secrets.
        subject = "this" if self.key is None else quoted(self.key)
        return self.error(f"{subject} must be {wanted}, but it is {self._kind()}.{fix}")

    def entries(self) -> "dict[str, Node]":
        if self.value is None:
            return {}
        if not isinstance(self.children, dict):
            raise self.expected("a map of keys and values")
        return dict(self.children)

    def fields(self, *allowed: str, required: Iterable[str] = ()) -> "dict[str, Node]":
        entries = self.entries()
        known = tuple(dict.fromkeys((*allowed, *required)))
        for key, node in entries.items():
            if key not in known:
                raise node.error(f"unknown key {quoted(key)}. {suggestion(key, known)}")
        for key in required:
            if key not in entries:
                raise self.error(f"the key {quoted(key)} is missing.")
        return entries

    def items(self) -> "list[Node]":
        if self.value is None:
            return []
        if not isinstance(self.children, list):
            raise self.expected("a list", " Write one as [a, b].")
        return list(self.children)

    def text(self) -> str:
        if not isinstance(self.value, str):
            is_scalar = self.children is None and self.value is not None
            raise self.expected("text", " Put it in quotes." if is_scalar else "")
        return self.value

    def boolean(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.expected("true or false")
        return self.value

    def integer(self) -> int:
        if type(self.value) is not int:
            raise self.expected("a whole number")
        return self.value

    def choice(self, *options: str) -> str:
        """One of the options, which the file may give in any letter case."""
        if not isinstance(self.value, str):
            raise self.expected(f"one of {', '.join(options)}")
        for option in options:
            if option.lower() == self.value.lower():
                return option
        raise self.error(f"unknown value {quoted(self.value)}. {suggestion(self.value, options)}")

    def _kind(self) -> str:
        kinds = {type(None): "empty", dict: "a map", list: "a list", str: "text", int: "a number"}
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return kinds.get(type(self.value), "a decimal number")


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def suggestion(word: str, options: tuple[str, ...]) -> str:
    by_lower_case = {option.lower(): option for option in options}
    if close := get_close_matches(word[:80].lower(), by_lower_case, n=1, cutoff=0.7):
        return f"Did you mean {quoted(by_lower_case[close[0]])}?"
    return f"Use one of: {', '.join(options)}."
