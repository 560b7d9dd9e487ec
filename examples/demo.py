"""Put the example memory server behind `backstay serve`, and watch a policy at work.

It needs no key and no network, and all that it writes goes to a temporary folder.
On a terminal, it then leaves the console open until Ctrl-C.
"""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    return run(*args)


def run(*args: str) -> str:
    done = subprocess.run([*BACKSTAY, *args], capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


@contextmanager
def gateway() -> Iterator[tuple[str, str]]:
    """Run `backstay serve`, and give the memory server's URL and the console's sign-in link."""
    show("$ backstay serve --port 0", "cyan")
    command = [*BACKSTAY, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stderr
        try:
            for line in process.stderr:
                if link := re.search(r"(http\S+)/welcome\S+", line):
                    threading.Thread(target=process.stderr.read, daemon=True).start()
                    yield f"{link[1]}/mcp/memory/", link[0]
                    return
                show(line)
            sys.exit("The gateway did not start.")
        finally:
            process.terminate()
            process.wait()


async def call(user: str, client: Client, tool: str, **arguments: str) -> str | None:
    """Make a call as an agent would, show what Backstay tells it, and return any undo id."""
    result = await client.call_tool(tool, arguments)
    refusal = (result.meta or {}).get("backstay/decision")
    if refusal:
        verdict = ("limited", "yellow") if "retry_after" in refusal else ("denied ", "red")
    else:
        verdict = ("failed ", "red") if result.is_error else ("allowed", "green")
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    console.print(Text.assemble("  ", verdict, f"  {user}: {tool}({listed})"))

    undo = (result.meta or {}).get("backstay/undo")
    if (result.is_error or undo) and result.content[-1].type == "text":
        show(result.content[-1].text, "dim", indent=11)
    return undo["id"] if undo else None


async def show_memories(agents: dict[str, Client]) -> None:
    for user, client in agents.items():
        memories = (await client.call_tool("list_memories")).structured_content["memories"]
        show(f"{user} has: {', '.join(memory['text'] for memory in memories) or 'nothing'}")


async def tell_story(url: str, tokens: dict[str, str]) -> None:
    async with (
        Client(url, auth=BearerAuth(tokens["alice"])) as alice,
        Client(url, auth=BearerAuth(tokens["bob"])) as bob,
    ):
        agents = {"alice": alice, "bob": bob}
        heading("3. Their agents save memories. Alice's reaches its limit, and cannot read Bob's")
        await call("bob", bob, "add_memory", text="Runs on Sundays")
        for text in ("Drinks green tea", "Lives in Oslo", "Has a cat", "Plays the cello"):
            await call("alice", alice, "add_memory", text=text)
        await call("alice", alice, "list_memories", user_id="bob")

        heading("4. Alice's agent tries to wipe everything. The call is held, with its count")
        wipe = asyncio.create_task(call("alice", alice, "delete_all_memories"))
        while not (held := json.loads(await asyncio.to_thread(run, "approvals", "list", "--json"))):
            if wipe.done():
                await wipe
                return  # The policy has been edited, and holds nothing.
        for line in backstay("approvals", "list").strip().splitlines():
            console.print(f"  {line}", style="dim", no_wrap=True, overflow="ellipsis")

        heading("5. A person approves it, and only Alice's memories go")
        show(backstay("approvals", "approve", held[0]["id"]))
        undo_id = await wipe
        await show_memories(agents)

        if undo_id:
            heading("6. One command brings them back")
            show(backstay("undo", "apply", undo_id))
            await show_memories(agents)


def show_log() -> None:
    columns = ["user", "tool", "decision", "affected", "outcome"]
    table = Table(*columns, box=None, pad_edge=False)
    for row in map(json.loads, backstay("log").splitlines()):
        table.add_row(*(str(row[column] or "-") for column in columns))
    console.print(Padding.indent(table, 2))


async def wait_in_console(url: str, token: str, link: str) -> None:
    heading("8. The console is open, and Bob's agent waits there for you. Ctrl-C ends the demo")
    console.print(f"  {link}", style="cyan", soft_wrap=True)
    async with Client(url, auth=BearerAuth(token)) as bob:
        while True:  # A held call is answered after a while, and an agent then asks again.
            meta = (await bob.call_tool("delete_all_memories")).meta or {}
            if meta.get("backstay/decision", {}).get("decision") != "approval":
                break
            await asyncio.sleep(1)
        await show_memories({"bob": bob})
    await asyncio.Event().wait()


def main(folder: Path) -> None:
    shutil.copytree(HERE, folder, dirs_exist_ok=True)  # The console can edit the policy.
    os.environ.update(
        BACKSTAY_CONFIG=str(folder / "backstay.yaml"),
        BACKSTAY_STORE=str(folder / "backstay.db"),
        DEMO_PYTHON=sys.executable,
        DEMO_DATABASE=str(folder / "memories.db"),
        PYTHONUTF8="1",
        no_proxy="127.0.0.1",
    )
    heading("1. This memory server trusts any caller, so it gets a policy")
    show((HERE / "memory-policy.yaml").read_text(encoding="utf-8"), "dim")

    heading("2. Alice and Bob get a token each, and Backstay starts in front of the server")
    tokens = {u: backstay("grants", "add", "memory", "--user", u).strip() for u in ("alice", "bob")}
    with gateway() as (url, link):
        asyncio.run(tell_story(url, tokens))

        heading("7. Every call is in the log")
        show_log()
        show(backstay("log", "verify"))
        if sys.stdin.isatty() and sys.stdout.isatty():
            asyncio.run(wait_in_console(url, tokens["bob"], link))
    console.print("\nTo try other rules, edit examples/memory-policy.yaml and run the demo again.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        main(Path(scratch))
