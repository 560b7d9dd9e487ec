"""The driver for the official Python client, 2.x."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth


def connect(job):
    if "url" in job:
        return Client(job["url"], auth=BearerAuth(job["token"]), mode=job["mode"])
    program, *args = job["command"]
    server = StdioServerParameters(command=program, args=args, env=job["env"])
    return Client(server, mode=job["mode"])


async def main(job):
    async with connect(job) as client:
        report = {
            "version": client.protocol_version,
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "results": [],
        }
        for name, arguments in job["calls"]:
            result = await client.call_tool(name, arguments)
            report["results"].append(result.model_dump(by_alias=True, exclude_none=True))
    print(json.dumps(report))


asyncio.run(main(json.load(sys.stdin)))
