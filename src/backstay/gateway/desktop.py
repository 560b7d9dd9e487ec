"""A notification on the desktop, where the system has one. Its text is only ever data."""

import asyncio
import html
import shutil
import sys
from asyncio.subprocess import DEVNULL
from contextlib import suppress

from backstay.gateway.config import Target
from backstay.gateway.upstream.launch import environment

TITLE = "Backstay is holding a call"
MOST_CHARACTERS = 2000
PATIENCE_SECONDS = 20

_APPLESCRIPT = (
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
)
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; "
    "$icon = New-Object System.Windows.Forms.NotifyIcon; "
    "$icon.Icon = [System.Drawing.SystemIcons]::Warning; $icon.Visible = $true; "
    "$icon.ShowBalloonTip(10000, $env:NOTICE_TITLE, $env:NOTICE_TEXT, 'Warning'); "
    "Start-Sleep 10; $icon.Dispose()"
)


def command_for(platform: str, text: str) -> Target:
    if platform == "darwin":
        return Target(command=("osascript", "-e", _APPLESCRIPT, TITLE, text))
    if platform == "win32":
        command = ("powershell", "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL)
        return Target(command=command, env=(("NOTICE_TITLE", TITLE), ("NOTICE_TEXT", text)))
    # notify-send expands backslash escapes in the body, and the desktop then reads it as markup.
    body = html.escape(text, quote=False).replace("\\", "\\\\")
    return Target(command=("notify-send", "--app-name=Backstay", "--", TITLE, body))


async def notify(text: str) -> None:
    target = command_for(sys.platform, text[:MOST_CHARACTERS])
    if not (program := shutil.which(target.command[0])):
        return
    with suppress(OSError, TimeoutError):  # The request is on standard error in any case.
        process = await asyncio.create_subprocess_exec(
            *(program, *target.command[1:]),
            env=environment(target, inherit=True),
            stdin=DEVNULL,  # Ours are the client's pipes.
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
        try:
            await asyncio.wait_for(process.wait(), PATIENCE_SECONDS)
        finally:
            if process.returncode is None:
                process.kill()
