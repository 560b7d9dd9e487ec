"""One open request of a client."""

import asyncio
from collections.abc import Callable

from backstay.gateway.outlet import Outlet
from backstay.gateway.upstream.connection import Connection, Listener
from backstay.protocol.strict_json import Json


class Exchange(Listener):
    task: asyncio.Task[None]

    def __init__(
        self, request: Json, outlet: Outlet, hear: Callable[[Json, Connection, "Exchange"], None]
    ) -> None:
        self.request, self.outlet = request, outlet
        self.is_subscription = request["method"] == "subscriptions/listen"
        self.acknowledged = False
        self.response: Json | None = None
        self.timer: asyncio.TimerHandle | None = None
        self._hear = hear

    def hear(self, message: Json, connection: Connection) -> None:
        self._hear(message, connection, self)

    def stream_began(self) -> None:
        self.outlet.stream_began()

    def stream_broke(self) -> None:
        self.outlet.stream_broke()

    def cancel(self, reason: str | None = None, response: Json | None = None) -> None:
        """Stop the request. The client gets `response`, unless it asked for this itself."""
        self.response = self.response or response
        self.task.cancel(reason)
