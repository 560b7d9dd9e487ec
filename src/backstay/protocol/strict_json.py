"""JSON that has one reading only, so that a server cannot see what the policy did not.

Repeated keys, NaN, invalid UTF-8 and lone surrogates are refused. Numbers stay exact:
whatever is not an integer becomes a Decimal.
"""

import json
import unicodedata
from decimal import Decimal
from typing import Any, NoReturn

import msgspec

from backstay.settings import settings

Json = dict[str, Any]

dumps = msgspec.json.Encoder(decimal_format="number").encode
canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class InvalidJson(ValueError):
    """The message gives the cause."""


def loads(data: bytes) -> Any:
    limit = settings().max_nesting
    try:
        text = data.decode()
        value = _decode(text)
        if "\\ud" in text or "\\uD" in text:
            dumps(value)  # Only an escape can hide a lone surrogate, and the encoder refuses one.
    except RecursionError:
        raise InvalidJson(f"nested more than {limit} deep") from None
    except UnicodeError:
        raise InvalidJson("not valid UTF-8") from None
    except ArithmeticError:
        raise InvalidJson("a number is out of range") from None
    except ValueError as error:
        raise InvalidJson(str(error)) from None
    if data.count(b"{") + data.count(b"[") > limit and _deeper_than(value, limit):
        raise InvalidJson(f"nested more than {limit} deep")
    return value


def fold(key: str) -> str:
    """Give one spelling to all the keys that a lenient parser might take for the same one."""
    if key.isascii() and key.isprintable():
        return key.lower()
    visible = "".join(c for c in key.partition("\0")[0] if c.isprintable())
    # Through upper case, because that is how a dotless i comes to equal an i.
    return unicodedata.normalize("NFKC", visible).upper().casefold()


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise ValueError("an object repeats a key")
    return value


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=_constant, parse_float=Decimal
).decode


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
