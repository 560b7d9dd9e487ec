"""Where each client keeps its servers."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    client: str
    path: Path
    project: Path | None = None  # Set if the file belongs to one, and may be shared with it.


def places(file: Path | None, also: Iterable[Path] = ()) -> list[Place]:
    """The files that exist, each once, or else the one that the user has named."""
    found: dict[str, Place] = {}
    for place in (*_known(), *map(_named, also)):
        if os.path.isfile(place.path):  # noqa: PTH113 (unlike Path's, this never raises)
            found.setdefault(os.path.realpath(place.path), place)
    if file is None:
        return list(found.values())
    return [found.get(os.path.realpath(file), _named(file))]


def _named(file: Path) -> Place:
    file = file.absolute()
    folder = file.parent.parent if file.parent.name.startswith(".") else file.parent
    return Place(file.stem.strip("."), file, folder)


def _known() -> list[Place]:
    home, here, apps = Path.home(), Path.cwd(), _applications_folder()
    desktop = "Claude/claude_desktop_config.json"
    # Windows gives a packaged application a private copy of the folder.
    packages = _folder("LOCALAPPDATA", home / "AppData/Local") / "Packages"
    editors = [apps / "Code/User", apps / "Code - Insiders/User"]
    personal = {
        "Claude Desktop": [
            apps / desktop,
            *packages.glob(f"Claude_*/LocalCache/Roaming/{desktop}"),
        ],
        "Claude Code": [_folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"],
        "Cursor": [home / ".cursor/mcp.json"],
        "VS Code": [
            *(editor / "mcp.json" for editor in editors),
            *(path for editor in editors for path in sorted(editor.glob("profiles/*/mcp.json"))),
            _folder("COPILOT_HOME", home / ".copilot") / "mcp-config.json",
        ],
        "Windsurf": [home / ".codeium/windsurf/mcp_config.json"],
        "Gemini CLI": [home / ".gemini/settings.json"],
        "Codex": [_folder("CODEX_HOME", home / ".codex") / "config.toml"],
    }
    of_project = {
        "Claude Code": ".mcp.json",
        "Cursor": ".cursor/mcp.json",
        "VS Code": ".vscode/mcp.json",
        "Gemini CLI": ".gemini/settings.json",
        "Codex": ".codex/config.toml",
    }
    return [
        *(Place(client, path) for client, paths in personal.items() for path in paths),
        *(Place(client, here / name, here) for client, name in of_project.items()),
    ]


def _applications_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _folder(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable) or usual).absolute()
