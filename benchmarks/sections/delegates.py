"""one delegate grant for many users of the real mem0-mcp-server, on a stand-in for its API"""

import asyncio
import json
import subprocess
import sys
import urllib.request

import aiohttp
import psutil

from benchmarks.load import AT_ONCE, INITIALIZE, INITIALIZED, VERSION
from benchmarks.report import Failed, Row
from benchmarks.subject import BACKSTAY
from scripts import parts

SUPPORT = parts.ROOT / "tests" / "support"
STEPS = 10
ONE_EACH = {"limits": [{"counter": "adds", "window": 366 * 86400, "max": 1, "scope": "grant"}]}
POLICY = {"default": "deny", "profile": "mem0", "isolate": True, "tools": {"add_memory": ONE_EACH}}
ADD = {"name": "add_memory", "arguments": {"text": "Drinks tea"}}


def measure(rig):
    api = rig.start_piped([sys.executable, SUPPORT / "mem0_api.py", "--keep-repeats"])
    origin = f"http://127.0.0.1:{int(api.popen.stdout.readline())}"
    process, url, token = _serve(rig, origin)
    gateway, users = psutil.Process(process.popen.pid), rig.size(50_000, quick=5000)
    readings, children = [], set()
    for step in range(STEPS):
        try:
            asyncio.run(_visit_all(url, token, iter(range(step, users, STEPS))))
        except (aiohttp.ClientError, OSError, LookupError) as error:
            raise process.failure(f"did not answer as it should: {error!r}") from None
        readings.append(gateway.memory_info().rss / 2**20)
        children |= {child.pid for child in gateway.children()}
    if (stored := _count_memories(origin)) != users:
        raise Failed(f"{users} users each added a memory, but Mem0 has {stored}.")

    yield Row(f"Server processes for {users:,} users", len(children), "", at_most=1)
    yield Row("Highest resident memory", max(readings), "MiB", at_most=80)
    # By the fifth reading, SQLite's page cache has filled.
    trend = " ".join(f"{reading:.1f}" for reading in readings)
    label = f"Growth after user {users // 2:,}"
    yield Row(label, round(readings[-1] - readings[4], 1), "MiB", trend, at_most=2)


def _serve(rig, origin):
    try:
        python = parts.mem0_python()
    except parts.Unavailable as lack:
        raise Failed(str(lack)) from None
    folder = rig.folder()
    entry = {"command": str(python), "args": [str(SUPPORT / "mem0_server.py")]}
    entry |= {"env": {"MEM0_API_HOST": origin}, "policy": "policy.json"}
    for name, content in ("policy.json", POLICY), ("backstay.json", {"servers": {"mem0": entry}}):
        (folder / name).write_text(json.dumps({"version": "1", **content}), encoding="utf-8")
    files = ["--store", folder / "store.db", "--config", folder / "backstay.json"]
    grant = [*BACKSTAY, "grants", "add", "mem0", "--delegate", *files]
    token = subprocess.check_output(grant, text=True, stderr=subprocess.DEVNULL).strip()
    serve = [*BACKSTAY, "serve", *files, "--port"]
    return *rig.listen(lambda port: [*serve, port], "/mcp/mem0"), token


async def _visit_all(url, token, numbers):
    headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {token}"}

    async def work():
        for n in numbers:
            await _visit(http, url, f"user-{n}")

    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as http:
        await asyncio.gather(*(work() for _ in range(AT_ONCE)))


async def _visit(http, url, user):
    """Open a session, use up this user's limit, be refused, and leave."""
    headers = {"Backstay-User": user}

    async def post(message):
        async with http.post(url, json=message, headers=headers) as response:
            if message is INITIALIZE:
                headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
                headers["MCP-Protocol-Version"] = VERSION
            return await response.text()

    await post(INITIALIZE)
    await post(INITIALIZED)
    for id, expected in (1, "PENDING"), (2, "retry_after"):
        reply = await post({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": ADD})
        if expected not in reply:
            raise Failed(f"Call {id} of {user} got a wrong reply: {reply}")
    (await http.delete(url, headers=headers)).release()


def _count_memories(origin):
    body = json.dumps({"filters": {"user_id": "*"}}).encode()
    request = urllib.request.Request(f"{origin}/v3/memories/", body, {"Authorization": "Token x"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["count"]
