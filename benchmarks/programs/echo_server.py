"""The benchmark's upstream: `echo_server.py` on stdio, or `echo_server.py PORT` over HTTP.

Its one tool, `echo`, returns its arguments as JSON text. Over HTTP it listens on loopback at
/mcp, keeps no session and always replies with JSON.
"""

import json
import sys

ECHO = {"name": "echo", "description": "Return the arguments.", "inputSchema": {"type": "object"}}
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "echo", "version": "1"},
}
RESULTS = {"initialize": GREETING, "tools/list": {"tools": [ECHO]}, "ping": {}}


def answer(raw):
    """Return the reply to one message, or None if it needs none."""
    message = json.loads(raw)
    if "method" not in message or "id" not in message:
        return None
    if message["method"] == "tools/call":
        text = json.dumps(message["params"]["arguments"])
        body = {"result": {"content": [{"type": "text", "text": text}], "isError": False}}
    elif message["method"] in RESULTS:
        body = {"result": RESULTS[message["method"]]}
    else:
        body = {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": message["id"], **body}


def serve_stdio():
    for line in sys.stdin.buffer:
        if reply := answer(line):
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()


def serve_http(port):
    from aiohttp import web  # Not at the top, where it would count towards every launch.

    async def mcp(request):
        reply = answer(await request.read())
        return web.json_response(reply) if reply else web.Response(status=202)

    app = web.Application()
    app.add_routes([web.post("/mcp", mcp)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_http(int(sys.argv[1]))
    else:
        serve_stdio()
