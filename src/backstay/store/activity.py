"""The part of the store's contract that the console reads. None of it slows as the log grows."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from backstay.store.contract import LoggedCall

# The server and the parent of an entry that records an operator's change, not a call.
CHANGES = "(operators)"


class CallFilter(Struct, frozen=True):
    """None matches all, except that changes are found only by naming their server."""

    server: str | None = None
    tool: str | None = None
    user: str | None = None
    decision: str | None = None


class CallCount(Struct, frozen=True):
    hour: int  # Its start, in seconds.
    server: str
    decision: str
    rule: str
    count: int


class Spent(Struct, frozen=True):
    key: str
    total: Decimal
    ends: int


class Activity(Protocol):
    async def newest_calls(
        self, wanted: CallFilter, before: int | None, most: int
    ) -> "list[LoggedCall]":
        """The matches before a position, newest first, without Backstay's own calls.

        There may be fewer than `most` if their values are large. Only an empty list is the end.
        """

    async def call_counts(self, since: float) -> list[CallCount]:
        """For the hours that start at `since` or later. Entries with a parent do not count."""

    async def spent(self, most: int) -> list[Spent]:
        """The counters whose windows are open, highest total first."""

    async def report_replica(
        self, name: str, digests: Mapping[str, str], lifetime: float
    ) -> dict[str, dict[str, str]]:
        """Keep a replica's policy digests for a while. Return those of all that are still kept."""
