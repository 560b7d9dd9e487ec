"""1,000 open sessions on PostgreSQL, which call, end and are replaced for ten minutes"""

import asyncio
import itertools
import json
import resource
from collections import deque

import aiohttp
import psutil

from benchmarks import load
from benchmarks.database import Database
from benchmarks.report import Failed, Row
from benchmarks.subject import Backstay

SESSIONS = 1000
CALLS_EACH = 20  # Then a session ends, and a new one takes its place.
STEPS = 10


def measure(rig):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * SESSIONS, hard))
    backstay = Backstay(rig, store=Database(rig).url)
    client, seconds = backstay.serve(rig.echo_url()), rig.size(600, quick=40)
    try:
        memory, files = zip(*asyncio.run(_soak(client, seconds)), strict=True)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise client.process.failure(f"did not answer as it should: {error!r}") from None
    backstay.audit(client)

    yield Row(f"Highest memory over {client.echoes:,} calls", max(memory), "MiB")
    # By the fifth reading, the allocator has its working set.
    trend = " ".join(f"{reading:.1f}" for reading in memory)
    yield Row(
        "Growth in the second half", round(memory[-1] - memory[4], 1), "MiB", trend, at_most=2
    )
    # Each call in flight may have a connection to the server.
    trend = " ".join(map(str, files))
    yield Row("Growth of open files", files[-1] - files[0], "", trend, at_most=2 * load.AT_ONCE)


async def _soak(client, seconds):
    headers = {"Accept": "application/json, text/event-stream"}
    async with aiohttp.ClientSession(
        headers={**headers, "Authorization": f"Bearer {client.token}"},
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None),
        raise_for_status=True,
    ) as http:
        # Their ages differ, so that they do not all end together.
        sessions = deque([await Session(http, client, n).open() for n in range(SESSIONS)])
        loop, gateway = asyncio.get_running_loop(), psutil.Process(client.process.popen.pid)

        async def work(until):
            while loop.time() < until:
                await (session := sessions.popleft()).call()
                sessions.append(session)

        readings = []
        for _ in range(STEPS):
            until = loop.time() + seconds / STEPS
            await asyncio.gather(*(work(until) for _ in range(load.AT_ONCE)))
            readings.append((client.process.resident_mib(), gateway.num_fds()))
        if min(files for _, files in readings) < SESSIONS:
            raise Failed("The sessions' streams did not stay open.")
        return readings


class Session:
    """A legacy session with its stream of notices open, as the official clients keep it."""

    def __init__(self, http, client, age):
        self._http, self._client, self._numbers = http, client, itertools.count(age + 1)

    async def open(self):
        async with self._http.post(self._client.url, json=load.INITIALIZE) as response:
            self._headers = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
            await response.read()
        await self._post(load.INITIALIZED)
        self._stream = await self._http.get(self._client.url, headers=self._headers)
        return self

    async def call(self):
        load.check_echo(await self._post(load.call(n := next(self._numbers))), n)
        self._client.echoes += 1
        if n % CALLS_EACH == 0:
            self._stream.close()
            (await self._http.delete(self._client.url, headers=self._headers)).release()
            await self.open()

    async def _post(self, message):
        async with self._http.post(self._client.url, json=message, headers=self._headers) as reply:
            return json.loads(await reply.read() or "null")
