"""A stand-in for MemorySync's hosted service, written from what its client sends and reads."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MemorySyncApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items = {}  # By user, and then by key.
        self.deletes = []
        self.broken = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, action, body):
        own = self.items.setdefault(body["user_id"], {})
        match action:
            case "put":
                own[body["key"]] = {name: body[name] for name in ("namespace", "key", "value")}
                return {"status": "stored"}
            case "get":
                return {"item": own.get(body["key"])}
            case "list":
                return {"items": list(own.values())[body["offset"] :], "total": len(own)}
            case "delete":
                self.deletes.append((body["user_id"], body["keys"]))
                keys = list(own) if body["keys"] is None else body["keys"]
                return {"deleted_ids": [key for key in keys if own.pop(key, None)]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        action = self.path.removeprefix("/v1/state/")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = None if action in self.server.broken else self.server.answer(action, body)
        self.send_response(503 if answer is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
