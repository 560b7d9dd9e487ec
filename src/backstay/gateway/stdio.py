"""`backstay run`: one client on standard input and output, and one server."""

import asyncio
import os
import queue
import select
import sys
import threading
from contextlib import suppress

from backstay.errors import BackstayError
from backstay.gateway.announcing import finish_deliveries
from backstay.gateway.config import ServerEntry
from backstay.gateway.elicitation import Elicitor
from backstay.gateway.exchange import STOPPING
from backstay.gateway.outlet import Outlet
from backstay.gateway.policy_file import PolicyFile
from backstay.gateway.relay import Relay
from backstay.gateway.tasks import spawn
from backstay.gateway.undoing import Undoer, lend_only
from backstay.gateway.upstream.link import Link
from backstay.guard.backend import BackendError
from backstay.guard.caller import Caller
from backstay.protocol import messages
from backstay.protocol.framing import LineBuffer, Oversize
from backstay.protocol.strict_json import Json, dumps
from backstay.settings import MIB, settings
from backstay.store.opening import open_store

CHUNK = 64 * 1024
BACKLOG_BYTES = MIB
LAST_ANSWERS_SECONDS = 5


class Stdout(Outlet):
    """Writes on a thread, as reading does: only that suits pipes, files and Windows alike."""

    def __init__(self, gone: asyncio.Event) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._gone = gone
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # Bytes. Each is changed by one thread only.
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    @property
    def attended(self) -> bool:
        if sys.platform == "win32":
            return True
        pipe = select.poll()
        pipe.register(1, 0)  # Asked for nothing, it reports only that its reader has gone.
        return not any(events & (select.POLLERR | select.POLLHUP) for _, events in pipe.poll(0))

    def send(self, message: Json) -> None:
        if not self._lines:
            self._loop.call_soon(self._flush)
        self._lines += (dumps(message), b"\n")

    def finish(self, response: Json | None) -> None:
        if response:
            self.send(response)

    async def close(self) -> None:
        self._flush()
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join, LAST_ANSWERS_SECONDS)

    def _flush(self) -> None:
        data, self._lines = b"".join(self._lines), []
        self._queued += len(data)
        if self._queued - self._written > BACKLOG_BYTES:
            self.has_room.clear()
            self._queue.put(data)
            self._queue.put(b"")  # Has the thread tell us when it has caught up.
        elif data:
            self._queue.put(data)

    def _caught_up(self) -> None:
        if self._queued - self._written <= BACKLOG_BYTES:
            self.has_room.set()
        else:
            self._queue.put(b"")

    def _write(self) -> None:
        with suppress(RuntimeError):  # The loop may have closed.
            try:
                while (data := self._queue.get()) is not None:
                    rest = memoryview(data)
                    while rest:
                        rest = rest[os.write(1, rest) :]
                    self._written += len(data)
                    if not data:
                        self._loop.call_soon_threadsafe(self._caught_up)
            except OSError:
                self._loop.call_soon_threadsafe(self._gone.set)


async def run_stdio(
    entry: ServerEntry, caller: Caller, location: str | None, stop: asyncio.Event
) -> None:
    policy = PolicyFile(entry.policy, entry)
    policy.load()
    entry = policy.entry
    if sys.platform != "win32":
        for pipe in (0, 1):  # If it is handed over non-blocking, a pause would read as its end.
            os.set_blocking(pipe, True)
    link = Link(entry, entry.target.for_user(caller.user))
    stdout = Stdout(gone=stop)
    link.pace = stdout.has_room.wait
    async with open_store(location) as store:
        if url := link.target.url:
            from backstay.gateway.oauth.signing_in import use_accounts

            use_accounts(store, {entry.name: url}.get, attended=True)
        stdout.elicitor = elicitor = Elicitor(store, caller.user, stdout.send)
        relay = Relay(store, policy, caller, link, stdout)
        try:
            await link.connect()
        except BackendError as error:
            raise BackstayError(str(error)) from None
        tasks = [spawn(stop.wait()), spawn(_converse(relay, stdout)), spawn(policy.watch())]
        undoer = Undoer(store, lend_only(link))
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            relay.close(STOPPING)
            ending = [exchange.task for exchange in relay.open.values()]
            await asyncio.gather(undoer.stop(), elicitor.close(), *ending, return_exceptions=True)
            await asyncio.gather(link.close(), stdout.close(), finish_deliveries())
            if web := sys.modules.get("backstay.gateway.upstream.web"):
                await web.close_client()


async def _converse(relay: Relay, stdout: Stdout) -> None:
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()
    credit = threading.Semaphore(4)  # The thread reads no further ahead than this.

    def read() -> None:
        with suppress(RuntimeError):  # The loop may have closed.
            with suppress(OSError):
                while credit.acquire() and (chunk := os.read(0, CHUNK)):
                    loop.call_soon_threadsafe(chunks.put_nowait, chunk)
            loop.call_soon_threadsafe(chunks.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    lines = LineBuffer(settings().max_message_bytes)
    while True:
        chunk = await chunks.get()
        for line in lines.feed(chunk or b"\n"):  # The last line may lack its line feed.
            _take(line, relay, stdout)
        if not chunk:
            break
        await stdout.has_room.wait()
        credit.release()
    await _last_answers(relay)


def _take(line: bytes | Oversize, relay: Relay, stdout: Stdout) -> None:
    try:
        if isinstance(line, Oversize):
            raise messages.too_large()
        if not line.strip():
            return None
        message = messages.parse_message(line)
    except messages.ProtocolError as error:
        return stdout.send(error.response())
    if stdout.elicitor and stdout.elicitor.takes(message):
        return None
    if "method" in message and "id" in message:
        relay.request(message, stdout)
    else:
        relay.accept(message)
    return None


async def _last_answers(relay: Relay) -> None:
    """A script may close its end as soon as it has written, and still expect its answers."""
    opening = [e.task for e in relay.open.values() if e.request["method"] == "initialize"]
    if opening:
        await asyncio.wait(opening, timeout=settings().max_transfer_seconds)
    if rest := [e.task for e in relay.open.values() if not e.is_subscription]:
        await asyncio.wait(rest, timeout=LAST_ANSWERS_SECONDS)
