"""The driver for the official Python client, 1.x."""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamablehttp_client


def transport(job):
    if "url" in job:
        return streamablehttp_client(job["url"], {"Authorization": f"Bearer {job['token']}"})
    program, *args = job["command"]
    return stdio_client(StdioServerParameters(command=program, args=args, env=job["env"]))


async def main(job):
    async with transport(job) as (read, write, *_), ClientSession(read, write) as session:
        version = (await session.initialize()).protocolVersion
        tools = [tool.name for tool in (await session.list_tools()).tools]
        results = [await session.call_tool(*call) for call in job["calls"]]
    results = [result.model_dump(by_alias=True, exclude_none=True) for result in results]
    print(json.dumps({"version": version, "tools": tools, "results": results}))


asyncio.run(main(json.load(sys.stdin)))
