"""What can stand between Backstay and PostgreSQL: real PgBouncer, and a cable that can be cut."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.waiting import PATIENCE, free_port, is_listening, wait_until

# Fewer sessions than clients, handed out in turn, so that each transaction gets another.
PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={behind} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


def at_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


@contextmanager
def pgbouncer(behind):
    """Yields the port of a pooler in front of the given one."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is missing: install it, as with `apt-get install pgbouncer`")
    port = free_port()
    # It refuses to run as root, and reads its file before it becomes somebody else.
    user = ["--user=nobody"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(PGBOUNCER.format(behind=behind, port=port))
        process = subprocess.Popen([program, "--quiet", *user, settings])
        try:
            wait_until(lambda: is_listening(port), "PgBouncer to start")
            yield port
        finally:
            process.terminate()
            process.wait(PATIENCE)


class Cable:
    """Acts on the connections that have carried `marker` to the database."""

    def __init__(self, behind, marker):
        self._behind, self._marker = behind, marker
        self.fault = None  # "cut" or "silent": what becomes of their answers.
        self.requests = 0
        self.ends = []

    async def carry(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._behind)
        self.ends += [to_client, to_server]
        marked = False

        async def pump(reader, writer):
            nonlocal marked
            with suppress(ConnectionError):
                while data := await reader.read(1 << 20):
                    if reader is from_client:
                        marked |= self._marker in data
                        self.requests += marked
                    elif marked and self.fault == "cut":
                        break
                    elif marked and self.fault == "silent":
                        continue
                    writer.write(data)
            writer.close()

        await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))


@asynccontextmanager
async def cable(url, marker):
    cable = Cable(urlsplit(url).port, marker)
    async with await asyncio.start_server(cable.carry, "127.0.0.1", 0) as server:
        cable.url = at_port(url, server.sockets[0].getsockname()[1])
        yield cable
        for end in cable.ends:
            end.close()
