"""A memory server in a dict, which can be made to fail, lag or lie, and its profile."""

import copy
import itertools
import json
import time
from collections import deque

ARGUMENTS = {
    "add": {"text": "string", "metadata": "object", "id": "string"},
    "list": {"user": "string", "cursor": "string"},
    "get": {"id": "string"},
    "update": {"id": "string", "text": "string"},
    "delete": {"id": "string"},
    "delete_many": {"ids": "array"},
    "wipe": {"user": "string"},
    "unprofiled": {},
}
WRITES = ("add", "update", "delete", "delete_many", "wipe")
PAGE = 100

_LIST = {
    "tool": "list",
    "arguments": {"user": "$.args.user"},
    "pick": "$.result.rows[*]",
    "pages": {"by": "cursor", "argument": "cursor", "next": "$.result.next"},
}
_ADD = {"text": "$.record.text", "metadata": "$.record.metadata"}
# How a deleted record is known again: by its own id, by a new one, or by a marker.
RESTORES = {
    "same id": {"arguments": {**_ADD, "id": "$.id"}, "fidelity": "exact"},
    "new id": {"arguments": _ADD, "fidelity": "same_content", "id": "$.result.id"},
    "marker": {
        "arguments": _ADD,
        "fidelity": "best_effort",
        "marker": "metadata.undo",
        "find": {**_LIST, "arguments": {"user": "$.record.metadata.user"}},
    },
}


def profile(restore="same id", remove=True, **top):
    def by_id(ids, change=None):
        affects = [{"kind": "memory", "change": change, "ids": ids}] if change else []
        return {"owner": {"kind": "memory", "ids": ids}, "affects": affects}

    memory = {
        "id": "$.record.id",
        "owner": "$.record.metadata.user",
        "content": ["text"],
        "get": {"tool": "get", "arguments": {"id": "$.id"}, "pick": "$.result", "missing": "No "},
        "revert": {
            "tool": "update",
            "arguments": {"id": "$.id", "text": "$.record.text"},
            "fidelity": "exact",
        },
    }
    if restore:
        memory["restore"] = {"tool": "add", **RESTORES[restore]}
    if remove:
        memory["remove"] = {"tool": "delete", "arguments": {"id": "$.id"}}
    own = {"scope": {"bind": ["args.user"]}}
    tools = {
        "add": {"scope": {"bind": ["args.metadata.user"]}},
        "list": {**own, "risk": "read", "records": [{"kind": "memory", "pick": _LIST["pick"]}]},
        "get": {**by_id("$.args.id"), "risk": "read"},
        "update": by_id("$.args.id", "overwrite"),
        "delete": by_id("$.args.id", "delete"),
        "delete_many": by_id("$.args.ids", "delete"),
        "wipe": {**own, "affects": [{"kind": "memory", "change": "delete", "read": _LIST}]},
    }
    tools = {
        name: {"risk": "write", "arguments": ARGUMENTS[name], **t} for name, t in tools.items()
    }
    return {"version": "1", "kinds": {"memory": memory}, "tools": tools, **top}


def answer(body):
    return {"content": [{"type": "text", "text": json.dumps(body)}]}


def failure(text):
    return {"content": [{"type": "text", "text": text}], "isError": True}


class Server:
    def __init__(self):
        self.rows = {}
        self.received = []
        self.arguments = copy.deepcopy(ARGUMENTS)
        self.instead = {}  # By tool: a function of the arguments that gives the result.
        self.lag = 0  # With a lag, adds and wipes are queued.
        self._queue = deque()
        self._ids = itertools.count(1)

    def fill(self, user, count):
        return [self._add(f"{user}'s {n}", {"user": user})["id"] for n in range(count)]

    def texts(self, user):
        return sorted(row["text"] for row in self._of(user))

    def writes(self):
        return [(tool, arguments) for tool, arguments in self.received if tool in WRITES]

    def count(self, tool):
        return sum(name == tool for name, _ in self.received)

    def definitions(self):
        def schema(types):
            return {"type": "object", "properties": {k: {"type": t} for k, t in types.items()}}

        return {n: {"name": n, "inputSchema": schema(t)} for n, t in self.arguments.items()}

    def call(self, tool, arguments):
        self.received.append((tool, arguments))
        if tool in self.instead:
            return self.instead[tool](arguments)
        return self.honestly(tool, arguments)

    def honestly(self, tool, arguments):
        while self._queue and self._queue[0][0] <= time.monotonic():
            self._queue.popleft()[1]()
        work = getattr(self, f"_{tool}")
        if self.lag and tool in ("add", "wipe"):
            self._queue.append((time.monotonic() + self.lag, lambda: work(**arguments)))
            return answer({"queued": True})
        try:
            return answer(work(**arguments))
        except KeyError:
            return failure("No such record.")

    def _of(self, user):
        return [row for row in list(self.rows.values()) if row["metadata"].get("user") == user]

    def _add(self, text, metadata, id=None):
        """Like many real ones, it overwrites whatever has that id."""
        id = id or f"m{next(self._ids)}"
        row = self.rows[id] = {"id": id, "text": text, "metadata": metadata}
        return row

    def _list(self, user, cursor="0"):
        rows, end = self._of(user), int(cursor) + PAGE
        return {"rows": rows[int(cursor) : end], "next": str(end) if end < len(rows) else None}

    def _get(self, id):
        return self.rows[id.lower()]

    def _update(self, id, text):
        self.rows[id]["text"] = text
        return self.rows[id]

    def _delete(self, id):
        return self.rows.pop(id)

    def _delete_many(self, ids):
        return [self.rows.pop(id.lower(), None) for id in ids]

    def _wipe(self, user):
        """The fault that binding cannot stop: it empties every user."""
        self.rows.clear()

    def _unprofiled(self):
        return list(self.rows.values())
