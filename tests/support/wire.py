"""Bare legacy-era MCP clients, for tests that need to see or time single messages."""

import itertools
import json
import queue
import threading
import urllib.request

from tests.support.waiting import PATIENCE

VERSION = "2025-11-25"


def text_of(result):
    return "".join(block["text"] for block in result["content"])


def decision_of(result):
    """What Backstay says of a call that it refused, or None for the upstream's own result."""
    return result.get("_meta", {}).get("backstay/decision")


class Client:
    def __init__(self):
        self.ids = itertools.count(1)

    def message(self, method, params=None):
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params or {}}

    def request(self, method, params=None):
        """Return the whole response, be it a result or an error."""
        return self.exchange(self.message(method, params))

    def result(self, method, params=None):
        response = self.request(method, params)
        assert "result" in response, response
        return response["result"]

    def initialize(self, **capabilities):
        client = {"name": "tests", "version": "1"}
        params = {"protocolVersion": VERSION, "capabilities": capabilities, "clientInfo": client}
        self.server = self.result("initialize", params)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def call(self, tool, /, **arguments):
        return self.result("tools/call", {"name": tool, "arguments": arguments})

    def tool_names(self):
        names, params = [], {}
        while True:
            page = self.result("tools/list", params)
            names += [tool["name"] for tool in page["tools"]]
            if "nextCursor" not in page:
                return names
            params = {"cursor": page["nextCursor"]}


class StdioClient(Client):
    def __init__(self, process):
        super().__init__()
        self.process = process
        self.others = []  # What arrived while `exchange` waited for its response.
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.popen.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def send(self, message):
        """Send a value as one line of JSON, or bytes as they are."""
        data = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.popen.stdin.write(data)
        self.process.popen.stdin.flush()

    def receive(self, timeout=PATIENCE):
        line = self._lines.get(timeout=timeout)
        assert line is not None, f"Its output ended:\n{self.process.stderr}"
        return json.loads(line)

    def exchange(self, request):
        self.send(request)
        while "method" in (message := self.receive()) or message.get("id") != request["id"]:
            self.others.append(message)
        return message

    def close(self):
        """End its input, as a client that quits does, and return its exit status."""
        self.process.popen.stdin.close()
        return self.process.popen.wait(PATIENCE)


class HttpClient(Client):
    """Threads may share one. A status of 400 or more raises urllib.error.HTTPError."""

    def __init__(self, url, token=None, headers=None):
        super().__init__()
        self.url = url
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            **({"Authorization": f"Bearer {token}"} if token else {}),
            **(headers or {}),
        }

    def send(self, message):
        """POST one message, and return the messages of the answer."""
        request = urllib.request.Request(self.url, json.dumps(message).encode(), self.headers)
        with urllib.request.urlopen(request, timeout=PATIENCE) as response:
            body = response.read()
        if session := response.headers["Mcp-Session-Id"]:
            self.headers["Mcp-Session-Id"] = session
        if message.get("method") == "initialize":
            self.headers["MCP-Protocol-Version"] = VERSION
        parts = [body]
        if response.headers.get_content_type() == "text/event-stream":
            parts = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
        return [json.loads(part) for part in parts if part.strip()]

    def exchange(self, request):
        return self.send(request)[-1]
