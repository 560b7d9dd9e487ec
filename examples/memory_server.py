"""A small memory server for many users, on the official Python SDK and SQLite.

    python memory_server.py memories.db               # stdio
    python memory_server.py memories.db --port 9000   # http://127.0.0.1:9000/mcp

Like most real ones, it trusts the user id that it is given, and a memory's id is enough to read,
change or delete it. That is what Backstay stands in front of.
"""

import argparse
import sqlite3
import uuid
from datetime import UTC, datetime
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

# With the index, a page costs the same however far into the list it lies.
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS memories (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    user_id TEXT NOT NULL,
    text TEXT NOT NULL,
    created_at TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS memories_by_user ON memories (user_id, position);
"""
READS = ToolAnnotations(read_only_hint=True)
ADDS = ToolAnnotations(destructive_hint=False)
DESTROYS = ToolAnnotations(destructive_hint=True)

PageSize = Annotated[int, Field(ge=1, le=1000)]


class Memory(BaseModel):
    id: str
    user_id: str
    text: str
    created_at: str


class Found(BaseModel):
    memories: list[Memory]


class Page(Found):
    next_cursor: str | None


class Deleted(BaseModel):
    deleted: int


def only(rows: sqlite3.Cursor) -> Memory:
    if not (found := rows.fetchall()):
        raise ToolError("No memory has that id.")
    return Memory(**found[0])


def build_server(path: str) -> MCPServer:
    server = MCPServer("example-memory", version="1.0.0", log_level="WARNING")
    db = sqlite3.connect(path, isolation_level=None, timeout=30)
    db.row_factory = sqlite3.Row
    db.executescript(SCHEMA)

    # The tools are coroutines so that they all run on the thread that owns the connection.

    @server.tool(annotations=ADDS)
    async def add_memory(user_id: str, text: str, id: str = "", created_at: str = "") -> Memory:
        """Save a memory for a user. Give `id` and `created_at` only to bring an old one back."""
        row = (id or str(uuid.uuid4()), user_id, text, created_at or datetime.now(UTC).isoformat())
        sql = "INSERT INTO memories (id, user_id, text, created_at) VALUES (?, ?, ?, ?) RETURNING *"
        try:
            return only(db.execute(sql, row))
        except sqlite3.IntegrityError:
            raise ToolError("A memory already has that id.") from None

    @server.tool(annotations=READS)
    async def search_memories(user_id: str, query: str, limit: PageSize = 10) -> Found:
        """Find the memories of a user that contain some text, newest first."""
        rows = db.execute(
            "SELECT * FROM memories WHERE user_id = ? AND instr(lower(text), lower(?))"
            " ORDER BY position DESC LIMIT ?",
            (user_id, query, limit),
        )
        return Found(memories=[Memory(**row) for row in rows])

    @server.tool(annotations=READS)
    async def list_memories(
        user_id: str,
        cursor: Annotated[str, Field(pattern="^[0-9]{0,18}$")] = "",
        page_size: PageSize = 100,
    ) -> Page:
        """List a user's memories, oldest first. For more, pass a page's `next_cursor`."""
        rows = db.execute(
            "SELECT * FROM memories WHERE user_id = ? AND position > ? ORDER BY position LIMIT ?",
            (user_id, int(cursor or 0), page_size + 1),
        ).fetchall()
        page = rows[:page_size]
        next_cursor = str(page[-1]["position"]) if len(rows) > page_size else None
        return Page(memories=[Memory(**row) for row in page], next_cursor=next_cursor)

    @server.tool(annotations=READS)
    async def get_memory(id: str) -> Memory:
        """Read one memory."""
        return only(db.execute("SELECT * FROM memories WHERE id = ?", (id,)))

    @server.tool(annotations=DESTROYS)
    async def update_memory(id: str, text: str) -> Memory:
        """Replace the text of one memory."""
        return only(db.execute("UPDATE memories SET text = ? WHERE id = ? RETURNING *", (text, id)))

    @server.tool(annotations=DESTROYS)
    async def delete_memory(id: str) -> Deleted:
        """Delete one memory for good."""
        only(db.execute("DELETE FROM memories WHERE id = ? RETURNING *", (id,)))
        return Deleted(deleted=1)

    @server.tool(annotations=DESTROYS)
    async def delete_all_memories(user_id: str) -> Deleted:
        """Delete every memory of a user for good."""
        rows = db.execute("DELETE FROM memories WHERE user_id = ?", (user_id,))
        return Deleted(deleted=rows.rowcount)

    return server


def main() -> None:
    parser = argparse.ArgumentParser(description="A small memory server for many users.")
    parser.add_argument("database", help="the SQLite file, which is made if it is missing")
    parser.add_argument("--port", type=int, help="serve Streamable HTTP here, in place of stdio")
    options = parser.parse_args()
    try:
        server = build_server(options.database)
    except sqlite3.Error as error:
        parser.error(f"{options.database}: {error}")
    if options.port:
        server.run("streamable-http", port=options.port, json_response=True)
    else:
        server.run("stdio")


if __name__ == "__main__":
    main()
