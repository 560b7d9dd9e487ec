"""Put the example memory server behind `backstay serve`, and watch a policy at work.

It needs no key and no network, and all that it writes goes to a temporary folder.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp import Client
from mcp.client.oauth import BearerAuth
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

HERE = Path(__file__).resolve().parent
BACKSTAY = [sys.executable, "-m", "backstay"]

console = Console(highlight=False, markup=False)


def heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")


def show(text: str, style: str = "", indent: int = 2) -> None:
    console.print(Padding.indent(Text(text.rstrip(), style), indent))


def backstay(*args: str) -> str:
    show(f"$ backstay {' '.join(args)}", "cyan")
    done = subprocess.run([*BACKSTAY, *args], capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


@contextmanager
def gateway() -> Iterator[str]:
    """Run `backstay serve`, and give the memory server's URL."""
    show("$ backstay serve --port 0", "cyan")
    command = [*BACKSTAY, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stderr
        try:
            for line in process.stderr:
                show(line)
                if listening := re.search(r"listening on (\S+)", line):
                    yield f"{listening[1]}/mcp/memory/"
                    return
            sys.exit("The gateway did not start.")
        finally:
            process.terminate()


async def call(client: Client, tool: str, **arguments: str) -> None:
    """Make a call as an agent would, and show what the agent gets back."""
    result = await client.call_tool(tool, arguments)
    refusal = (result.meta or {}).get("backstay/decision")
    if refusal:
        verdict = ("limited", "yellow") if "retry_after" in refusal else ("denied ", "red")
    else:
        verdict = ("failed ", "red") if result.is_error else ("allowed", "green")
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    console.print(Text.assemble("  ", verdict, f"  {tool}({listed})"))

    if result.is_error:
        lines = [block.text for block in result.content if block.type == "text"]
    else:
        lines = [memory["text"] for memory in result.structured_content.get("memories", [])]
    for line in lines:
        show(line, "dim", indent=11)


async def act_as_agent(url: str, token: str) -> None:
    async with Client(url, auth=BearerAuth(token)) as client:
        heading("3. Alice's agent saves memories, until it reaches its limit")
        for text in ("Drinks green tea", "Lives in Oslo", "Has a cat", "Plays the cello"):
            await call(client, "add_memory", text=text)

        heading("4. It tries to read Bob's memories, then to wipe Alice's")
        await call(client, "list_memories", user_id="bob")
        await call(client, "delete_all_memories", user_id="alice")

        heading("5. Her memories are still there")
        await call(client, "list_memories")


def show_log() -> None:
    columns = ["user", "tool", "decision", "rule"]
    table = Table(*columns, box=None, pad_edge=False)
    for row in map(json.loads, backstay("log").splitlines()):
        table.add_row(*(row[column] or "-" for column in columns))
    console.print(Padding.indent(table, 2))


def main(folder: Path) -> None:
    os.environ.update(
        BACKSTAY_CONFIG=str(HERE / "backstay.yaml"),
        BACKSTAY_STORE=str(folder / "backstay.db"),
        DEMO_PYTHON=sys.executable,
        DEMO_DATABASE=str(folder / "memories.db"),
        PYTHONUTF8="1",
        no_proxy="127.0.0.1",
    )
    heading("1. This memory server trusts any caller, so it gets a policy")
    show((HERE / "memory-policy.yaml").read_text(encoding="utf-8"), "dim")

    heading("2. Alice gets a token, and Backstay starts in front of the server")
    token = backstay("grants", "add", "memory", "--user", "alice").strip()
    with gateway() as url:
        asyncio.run(act_as_agent(url, token))

    heading("6. Every call is in the log")
    show_log()
    show(backstay("log", "verify"))
    console.print("\nTo try other rules, edit examples/memory-policy.yaml and run the demo again.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
