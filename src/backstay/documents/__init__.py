"""A strict reader of the YAML and JSON files that people write, with line numbers."""

import json
import re
from decimal import Decimal
from pathlib import Path

from backstay.documents.builder import Builder
from backstay.documents.node import Node
from backstay.errors import BadInput
from backstay.settings import settings

__all__ = ["Node", "decode", "parse_document", "parse_json", "read_bytes", "read_document"]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s\[\]{},:"]++')
_decode_scalar = json.JSONDecoder(parse_float=Decimal, parse_constant=int).decode


def read_document(path: Path) -> Node:
    return parse_document(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    """Read no further than is needed to tell that a file is too large."""
    try:
        with path.open("rb") as file:
            return file.read(settings().max_file_bytes + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"{path}: cannot read the file: {cause}.") from None


def decode(data: bytes, name: str) -> str:
    if len(data) > (limit := settings().max_file_bytes):
        raise BadInput(f"{name}: the file is over {limit} bytes (BACKSTAY_MAX_FILE_BYTES).")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def parse_document(data: bytes, name: str) -> Node:
    text = decode(data, name)
    # YAML parsers are slow, and trip over some valid JSON.
    if text.strip() and (name.lower().endswith(".json") or _is_json(text)):
        return parse_json(text, name)
    from backstay.documents.yaml_events import feed_yaml

    builder = Builder(name)
    if text.strip():
        feed_yaml(text, builder)
    if builder.root is None or builder.root.value is None:
        raise builder.error(1, "the file is empty.")
    return builder.root


def parse_json(text: str, name: str, line: int = 1) -> Node:
    """`line` is where the text starts in its file."""
    builder = Builder(name)
    try:
        _check_syntax(text)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
        if text.startswith(("/", "#"), error.pos):
            cause += " JSON has no comments."
        elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(","):
            cause += " Remove the comma after the last item."
        raise builder.error(line + error.lineno - 1, cause) from None
    except RecursionError:
        raise builder.error(line, f"nested more than {settings().max_nesting} deep.") from None
    # The syntax is sound, so the tokens alone give the structure, and each one's line.
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open(line, is_map=token == "{")
        elif token in ("}", "]"):
            builder.close()
        else:
            try:
                value = _decode_scalar(token)
            except (ValueError, ArithmeticError):
                raise builder.error(line, "a number is out of range, infinite or NaN.") from None
            builder.scalar(line, value, len(token))
    assert builder.root is not None
    return builder.root


def _check_syntax(text: str) -> None:
    json.loads(text, parse_int=str, parse_float=str)


def _is_json(text: str) -> bool:
    try:
        _check_syntax(text)
    except (ValueError, RecursionError):
        return False
    return True
