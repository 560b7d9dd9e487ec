"""A server that speaks Streamable HTTP, in either era."""

import asyncio
from contextlib import aclosing, suppress

import aiohttp

from backstay.gateway.config import Target
from backstay.gateway.tasks import spawn
from backstay.gateway.upstream.connection import Connection, Listener, Pending, SessionLost
from backstay.gateway.upstream.web import EVENT_STREAM, Endpoint
from backstay.guard.backend import BackendError, NotSent
from backstay.protocol import headers, messages
from backstay.protocol.framing import Oversize
from backstay.protocol.strict_json import Json, dumps

RESUME_ATTEMPTS = 3
LONGEST_PAUSE_SECONDS = 30.0


class Cursor:
    """How far a stream has been read, and how long the server wants us to wait to resume it."""

    def __init__(self) -> None:
        self.event_id: str | None = None
        self.pause = 1.0


class HttpConnection(Connection):
    def __init__(self, server: str, listener: Listener, pooled: bool, target: Target) -> None:
        super().__init__(server, listener, pooled)
        self._endpoint = Endpoint(server, target)
        self._session: dict[str, str] = {}
        self._notices: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Nothing is open until the first request."""

    async def check(self) -> None:
        self.doubtful = False
        if headers.SESSION in self._session:
            with suppress(BackendError, TimeoutError):
                await asyncio.wait_for(self.request(messages.request("ping", {}), Listener()), 5)

    async def send(self, message: Json, pending: Pending | None = None) -> None:
        modern = pending is not None and messages.is_modern(message)
        if pending and modern:
            extra = {**pending.listener.headers, **headers.routing_headers(message)}
        else:
            extra = self._session
        try:
            response = await self._endpoint.post(dumps(message), extra)
        except BackendError:
            self.doubtful = True
            raise
        cursor = Cursor()
        try:
            self._check_status(response, extra)
            if pending is None:
                if message.get("method") == "notifications/initialized" and not self._notices:
                    await self._start_listening()
                return
            if pending.method == "initialize":
                self.refused_post = response.status in (400, 404, 405)
                if session := response.headers.get(headers.SESSION):
                    self._session = {headers.SESSION: session}
            await self._read_answer(response, pending, cursor)
        finally:
            self._endpoint.release(response, reusable=pending is None or pending.reply.done())
        if not pending.reply.done() and not modern:
            await self._resume(pending, cursor)
        if not pending.reply.done():
            self.doubtful = True
            raise BackendError(f"The server {self.server} ended its answer without a result.")
        if pending.method == "initialize" and isinstance(reply := pending.reply.result(), dict):
            version = reply.get("result", {}).get("protocolVersion")
            if isinstance(version, str) and version.isprintable():
                self._session = {**self._session, headers.VERSION: version}

    async def close(self) -> None:
        was_lost = self.lost
        self.lose("was disconnected")
        if self._notices:
            self._notices.cancel()
        if headers.SESSION in self._session and not was_lost:
            with suppress(BackendError, TimeoutError):
                (await asyncio.wait_for(self._endpoint.delete(self._session), 1)).close()

    def _cancel(self, request: Json, reason: str | None = None) -> None:
        if not messages.is_modern(request):  # There, closing the response is the cancellation.
            super()._cancel(request, reason)

    def _check_status(self, response: aiohttp.ClientResponse, sent: dict[str, str]) -> None:
        # The specification says 404 for a session that is gone. Many servers say 400.
        if headers.SESSION in sent and response.status == 400:
            self.doubtful = True
        if headers.SESSION in sent and response.status == 404:
            self.lost = True
            raise SessionLost(
                f"The server {self.server} has restarted, and did not run this. Send it again."
            )
        self._endpoint.check_credentials(response)

    async def _read_answer(
        self, response: aiohttp.ClientResponse, pending: Pending, cursor: Cursor
    ) -> None:
        kind = response.headers.get("Content-Type", "").lower()
        if response.status == 200 and kind.startswith(EVENT_STREAM):
            pending.listener.stream_began()
            return await self._read_events(response, pending, cursor)
        if response.status == 400 and pending.method == "ping":
            self.lost = True
        if "json" in kind and (body := await self._endpoint.body(response)):
            self.receive(body, pending)
        if not pending.reply.done():
            failure = NotSent if 300 <= response.status < 500 else BackendError
            raise failure(f"The server {self.server} gave HTTP {response.status} and no result.")
        return None

    async def _read_events(
        self, response: aiohttp.ClientResponse, pending: Pending | None, cursor: Cursor
    ) -> None:
        async with aclosing(self._endpoint.events(response, self.pace)) as events:
            async for event in events:
                if isinstance(event, Oversize):
                    self.receive(event, pending)
                else:
                    if event.id and (event_id := event.id.decode(errors="replace")).isprintable():
                        cursor.event_id = event_id
                    if event.retry is not None:
                        cursor.pause = min(max(event.retry / 1000, 0.05), LONGEST_PAUSE_SECONDS)
                    if event.name == b"message" and event.data.strip():
                        self.receive(event.data, pending)
                if pending and pending.reply.done():
                    return

    async def _resume(self, pending: Pending, cursor: Cursor) -> None:
        """Ask for the rest of a stream. The request itself is never sent again."""
        if cursor.event_id:
            pending.listener.stream_broke()
        failures = 0
        while cursor.event_id and failures < RESUME_ATTEMPTS and not self.lost:
            await asyncio.wait([pending.reply], timeout=cursor.pause)
            if pending.reply.done():
                return
            failures = 0 if await self._get(pending, cursor) == 200 else failures + 1

    async def _start_listening(self) -> None:
        """Wait a moment for the stream, since a server drops the notices that it sends before."""
        opened = asyncio.Event()
        self._notices = spawn(self._listen(opened))
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), 0.25)

    async def _listen(self, opened: asyncio.Event) -> None:
        cursor, failures = Cursor(), 0
        while not self.lost:
            status = await self._get(None, cursor, opened)
            opened.set()
            if status is not None and 300 <= status < 500 and status not in (409, 429):
                return  # The server offers no such stream, or no longer knows the session.
            self.doubtful = True
            failures = 0 if status == 200 else min(failures + 1, 10)
            await asyncio.sleep(min(cursor.pause * 2**failures, LONGEST_PAUSE_SECONDS))

    async def _get(
        self, pending: Pending | None, cursor: Cursor, opened: asyncio.Event | None = None
    ) -> int | None:
        """Read a stream to its end. Return its status, or None if the server is out of reach."""
        resume = {"Last-Event-ID": cursor.event_id} if cursor.event_id else {}
        try:
            response = await self._endpoint.get(self._session | resume)
        except BackendError:
            return None
        try:
            if opened:
                opened.set()
            if response.status != 200:
                self.doubtful = self.doubtful or response.status != 405
                return response.status
            if response.content_type != EVENT_STREAM:
                return 405
            await self._read_events(response, pending, cursor)
            return 200
        finally:
            response.close()
