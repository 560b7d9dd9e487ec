"""A client's file. An edit replaces a few spans of its text, and every other byte stays."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstay.cli.clients.spans import Keys, parse
from backstay.documents import decode, read_bytes
from backstay.documents.saving import replace_file
from backstay.errors import BackstayError, BadInput

_SECTIONS = (("mcpServers",), ("servers",), ("mcp_servers",), ("mcp", "servers"))


class ClientFile:
    def __init__(self, path: Path) -> None:
        self.path, self._is_toml = path, path.suffix.lower() == ".toml"
        self._data = read_bytes(path)
        self._text = decode(self._data, str(path))
        self._edits: list[tuple[int, int, str]] = []
        try:
            self._value, self._spans = parse(self._text, self._is_toml)
            json.dumps(list(self.servers()), ensure_ascii=False, default=str).encode()
        except UnicodeError:
            raise BadInput(f"{path}: a server's entry holds half of a surrogate pair.") from None
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise BadInput(f"{path}:{error.lineno}: not valid JSON: {cause}.") from None
        except RecursionError:
            raise BadInput(f"{path}:1: it is nested too deep.") from None
        except ValueError as error:
            line = re.search(r"at line (\d+)", str(error))
            number = line[1] if line else self._text.count("\n") + 1
            raise BadInput(f"{path}:{number}: it does not parse: {error}.") from None
        if not isinstance(self._value, dict):
            raise BadInput(f"{path}:1: a client's file is an object, with mcpServers in it.")

    def servers(self) -> Iterator[tuple[Keys, Any]]:
        projects = [("projects", folder, "mcpServers") for folder in self._map(("projects",))]
        for section in (*_SECTIONS, *projects):
            for name, entry in self._map(section).items():
                yield (*section, name), entry

    def source(self, keys: Keys) -> str:
        """A value as it is spelt."""
        return self._text[self._spans[keys].start : self._spans[keys].end]

    def replace(self, keys: Keys, source: str) -> None:
        self._edits.append((self._spans[keys].start, self._spans[keys].end, source))

    def rename(self, keys: Keys, name: str) -> None:
        span = self._spans[keys]
        self._edits.append((span.key_start, span.key_end, self._key_like(keys, name)))

    def add_after(self, keys: Keys, name: str, source: str) -> None:
        span = self._spans[keys]
        before = self._text[self._text.rfind("\n", 0, span.key_start) + 1 : span.key_start]
        gap = " " if before.strip() else ("\r\n" if "\r\n" in self._text else "\n") + before
        member = self._key_like(keys, name) + (" = " if self._is_toml else ": ") + source
        self._edits.append((span.end, span.end, ("," if span.in_braces else "") + gap + member))

    def remove_after(self, keys: Keys, name: str) -> bool:
        """Undo `add_after`. False if something else has come between the two."""
        end, added = self._spans[keys].end, self._spans[(*keys[:-1], name)]
        if added.end < end or self._text[end : added.key_start].strip(", \t\r\n"):
            return False
        self._edits.append((end, added.end, ""))
        return True

    def prepend(self, keys: Keys, items: list[str]) -> None:
        text = ", ".join(map(spelt, items))
        if first := self._spans.get((*keys, 0)):
            self._edits.append((first.start, first.start, f"{text}, "))
        else:
            self._edits.append((self._spans[keys].start + 1, self._spans[keys].start + 1, text))

    def drop_first(self, keys: Keys, count: int) -> None:
        """Each item goes with its comma, and any comment stays."""
        for position in range(count):
            item, following = (self._spans.get((*keys, position + n)) for n in (0, 1))
            assert item
            gap = self._text[item.end : following.start if following else self._spans[keys].end - 1]
            rest = re.sub(r"(#.*|//.*|(?s:/\*.*?\*/))|,", r"\1", gap)
            rest = rest if rest.strip() or not following else ""
            self._edits.append((item.start, item.end + len(gap), rest))

    def save(self) -> None:
        text = self._text
        for start, end, new in sorted(self._edits, reverse=True):
            text = text[:start] + new + text[end:]
        if text == self._text:
            return
        try:
            parse(text, self._is_toml)
            if self._data.startswith(codecs.BOM_UTF16_BE):  # Python would write the other order.
                data = codecs.BOM_UTF16_BE + text.encode("utf-16-be")
            else:
                data = text.encode(json.detect_encoding(self._data))
        except ValueError:
            raise BackstayError(f"{self.path}: it cannot be edited safely.") from None
        if not os.access(self.path, os.W_OK):
            raise BackstayError(f"{self.path}: it is read-only. Make it writable.")
        write_whole(self.path, data)

    def _map(self, keys: tuple[str, ...]) -> dict[str, Any]:
        value = self._value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    def _key_like(self, keys: Keys, name: str) -> str:
        """With the quotes of the key at `keys`, and in TOML its dotted parents."""
        key = self._text[self._spans[keys].key_start : self._spans[keys].key_end]
        return re.sub(r"""[\w\\]+(?=["']?$)""", name, key)


def spelt(value: str | list[str]) -> str:
    """In a way that JSON and TOML both read."""
    return json.dumps(value, ensure_ascii=False)


def write_whole(path: Path, data: bytes) -> None:
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, data)
    except OSError as error:
        raise BackstayError(f"{path}: cannot write the file: {error.strerror}.") from None
