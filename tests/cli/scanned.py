"""What the tests of `scan` point it at."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
TOOLS = {"tools": [{"name": "get_note"}, {"name": "delete_note"}]}


def own_data(backstay):
    """Keep this test's scans from the other tests."""
    home = str(backstay.folder / "home")
    backstay.env |= dict.fromkeys(("HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), home)
    return backstay


def python_server(on_list):
    """The source of a stdio server, which runs `on_list` when it is asked for its tools."""
    return f"""
import json, os, sys, time
def main():
    for request in map(json.loads, sys.stdin):
        def reply(result):
            print(json.dumps(dict(jsonrpc="2.0", id=request["id"], result=result)), flush=True)
        if request["method"] == "initialize":
            reply({HELLO!r})
        elif request["method"] == "tools/list":
            {on_list}
if __name__ == "__main__":
    main()
"""


@contextmanager
def web_server(answer, tls=None):
    """Yield its origin. `answer(request, body)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self, json.loads(sent or b"{}"))
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            usual = {"Content-Type": "application/json", "Content-Length": len(body)}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def mcp(request, message):
    if "id" not in message:
        return 202 if message else 405, {}, b""
    result = {"initialize": HELLO, "tools/list": TOOLS}.get(message["method"], {})
    return 200, {}, {"jsonrpc": "2.0", "id": message["id"], "result": result}
