import re
from pathlib import Path

from backstay.gateway.config import load_config
from backstay.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `BACKSTAY_(\w+)` \| (\d+)", (DOCS / "limits.md").read_text(), re.M)
    assert {name.lower(): int(default) for name, default in rows} == Settings()._asdict()


def test_the_example_configuration_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKETS_TOKEN", "secret")
    example = re.search(r"```yaml\n(.*?)```", (DOCS / "gateway.md").read_text(), re.S)[1]
    (tmp_path / "backstay.yaml").write_text(example)
    servers = load_config(tmp_path / "backstay.yaml").servers
    assert servers["graph"].target.for_user("al").env == (
        ("MEMORY_FILE_PATH", "/srv/memory/al.jsonl"),
    )
    assert ("Authorization", "Bearer secret") in servers["tickets"].target.headers
