"""What the queries need of a database: a little of what `sqlite3` offers, and its clock."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

# Follows a column, and takes an `Among`.
AMONG = "IN (SELECT value FROM json_each(?))"


class Among(list[Any]):
    """Many values, as one parameter."""

    def __conform__(self, protocol: object) -> str:
        """How sqlite3 asks an object for something that it can bind."""
        return json.dumps(self)


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def close(self) -> None: ...


class Connection(Protocol):
    """Parameters are `?` with a sequence of values, or `:name` with a dict."""

    def execute(self, sql: str, values: Any = (), /) -> Rows: ...

    def executemany(self, sql: str, rows: Iterable[Any], /) -> object: ...

    def now(self) -> float: ...
