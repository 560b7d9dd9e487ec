"""A legacy-era stdio server that lists the tools of a saved tools/list result and records calls.

python recording_server.py TOOLS.json CALLS.jsonl
"""

import json
import sys
from pathlib import Path


class RecordingServer:
    """The test's side: the command to start, and the calls that all its processes have got."""

    def __init__(self, folder, tools):
        """`tools` is a saved tools/list result, or a list of names."""
        if not isinstance(tools, Path):
            listed = [{"name": name, "inputSchema": {"type": "object"}} for name in tools]
            tools = folder / "tools.json"
            tools.write_text(json.dumps({"tools": listed}), encoding="utf-8")
        self.calls_file = folder / "calls.jsonl"
        self.calls_file.touch()
        self.command = [sys.executable, __file__, str(tools), str(self.calls_file)]

    @property
    def calls(self):
        """The `params` of each tools/call."""
        return [json.loads(line) for line in self.calls_file.read_bytes().splitlines()]


def answer(method, params, tools, calls):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "recording-server", "version": "1"},
        }
    if method == "tools/list":
        return tools
    if method == "tools/call":
        calls.write(json.dumps(params).encode() + b"\n")
        echo = {"called": params["name"], "arguments": params.get("arguments", {})}
        return {"content": [{"type": "text", "text": json.dumps(echo)}], "structuredContent": echo}
    return {} if method == "ping" else None


def main(tools_file, calls_file):
    tools = json.loads(tools_file.read_bytes())
    # One unbuffered append for each call, so that several processes can share the file.
    with calls_file.open("ab", buffering=0) as calls:
        for message in map(json.loads, sys.stdin.buffer):
            result = answer(message.get("method"), message.get("params", {}), tools, calls)
            if "id" in message and "method" in message:
                unknown = {"error": {"code": -32601, "message": "Method not found"}}
                body = unknown if result is None else {"result": result}
                print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
