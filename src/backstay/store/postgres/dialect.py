"""Put the shared SQL, and the values that go with it, as PostgreSQL wants them."""

import itertools
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from backstay.store.sql.connection import AMONG

_PARAMETER = re.compile(r"\?|(?<!:):(\w+)")


def statement(sql: str, values: Any) -> tuple[str, list[Any]]:
    if isinstance(values, Mapping):
        values = [values[name] for name in _numbered(sql)[1]]
    floats = tuple(number for number, value in enumerate(values, 1) if isinstance(value, float))
    return _typed(sql, floats), [to_cell(value) for value in values]


def quoted(sql: str) -> str:
    """Unquoted, `user` is the name of whoever has connected."""
    return re.sub(r"(?<!:)\buser\b", '"user"', sql)


def to_cell(value: Any) -> Any:
    """Text is kept as escaped ASCII: no database can hold NUL, and not each one all of Unicode."""
    if isinstance(value, str):
        value.encode()  # Refuse lone surrogates, as SQLite does.
        return value.encode("unicode_escape").decode()
    return [to_cell(each) for each in value] if isinstance(value, list) else value


def from_cells(row: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(
        [
            cell.encode().decode("unicode_escape", "replace")
            if isinstance(cell, str) and "\\" in cell
            else cell
            for cell in row
        ]
    )


@lru_cache(512)
def _numbered(sql: str) -> tuple[str, list[str]]:
    """The statement with $1, $2 and so on, and the names of these if they had any."""
    numbers = itertools.count(1)
    names = list(dict.fromkeys(filter(None, _PARAMETER.findall(sql))))
    sql = quoted(sql).replace(AMONG, "= ANY(?)")
    return _PARAMETER.sub(
        lambda found: f"${names.index(found[1]) + 1 if found[1] else next(numbers)}", sql
    ), names


@lru_cache(512)
def _typed(sql: str, floats: tuple[int, ...]) -> str:
    """In `$1 - 300`, PostgreSQL would take the time for an integer."""
    return re.sub(
        r"\$(\d+)",
        lambda found: f"{found[0]}::float8" if int(found[1]) in floats else found[0],
        _numbered(sql)[0],
    )
