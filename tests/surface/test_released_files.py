"""The files that an earlier version kept in a user's folders are still read."""

import json
import shutil

import platformdirs
import pytest

from tests.surface.survey import FILES


@pytest.fixture(autouse=True)
def empty_home(backstay, tmp_path, monkeypatch):
    for name in ("HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
        backstay.env[name] = str(tmp_path)


def put(source, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(FILES / source, place)


def test_an_earlier_scan(backstay):
    folder = platformdirs.user_data_path("backstay", appauthor=False)
    kept = put("scan-notes.json", folder / "scans" / "scan-notes.json")
    record = json.loads(backstay("scan", "notes", "--json").stdout)
    assert record.items() >= json.loads(kept.read_bytes()).items()


def test_what_install_noted_for_uninstall(backstay):
    folder = platformdirs.user_config_path("backstay", appauthor=False)
    put("installed-notes.json", folder / "installed" / "notes.json")
    args = ["run", "--name", "notes", "--url", "https://notes.example.com/sse"]
    wrapped = {"type": "stdio", "command": "/opt/bin/backstay", "args": args}
    client = backstay.write("mcp.json", {"mcpServers": {"notes": wrapped}})
    backstay("uninstall", "--file", client, "--yes")
    original = {"type": "sse", "serverUrl": "https://notes.example.com/sse"}
    assert json.loads(client.read_bytes()) == {"mcpServers": {"notes": original}}
