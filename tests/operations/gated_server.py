"""A stdio server whose tool `wait` answers once a file exists. Other calls answer at once."""

import json
import sys
import threading
import time
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("wait", "work", "wipe")]
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {}},
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": []},
}

writing = threading.Lock()


def answer(request):
    if request.get("params", {}).get("name") == "wait":
        while not Path("gate").exists():
            time.sleep(0.1)
    result = RESULTS.get(request["method"], {})
    with writing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


for message in map(json.loads, sys.stdin):
    if "id" in message:
        threading.Thread(target=answer, args=(message,), daemon=True).start()
