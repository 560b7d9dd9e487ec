"""The FastMCP proxy, tuned for speed: `fastmcp_proxy.py http URL PORT` or `stdio COMMAND...`.

The tuning: one upstream session kept open, uvloop, httptools, JSON replies, no access log and no
tracing. Given a bare URL or command, the proxy would open a new session for every call.
"""

import os
import sys

# FastMCP reads its settings when it is imported.
os.environ.update(
    FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off", FASTMCP_LOG_LEVEL="WARNING"
)

import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def http(upstream, port):
    async with Client(upstream) as client:
        await create_proxy(client).run_http_async(
            host="127.0.0.1",
            port=int(port),
            json_response=True,
            show_banner=False,
            uvicorn_config={"http": "httptools", "access_log": False},
        )


async def stdio(program, *args):
    async with Client(StdioTransport(program, list(args), keep_alive=False)) as client:
        await create_proxy(client).run_stdio_async(show_banner=False)


if __name__ == "__main__":
    uvloop.run({"http": http, "stdio": stdio}[sys.argv[1]](*sys.argv[2:]))
