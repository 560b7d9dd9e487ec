import re
from pathlib import Path

from agno.memory import MemoryManager

from backstay.agno import protect
from backstay.agno.policies import PROFILE
from tests.agno.scripted import Scripted, ask
from tests.agno.world import CLEAR, managed

MANUAL = (Path(__file__).parents[2] / "docs" / "agno.md").read_text(encoding="utf-8")
PAGE = MANUAL.partition("## Audit the source")[0]  # tests/cli/test_agno.py runs the rest.


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_examples_run_in_order(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    in_words, scripted = '"Remember that I like tea."', managed("add_memory", memory="Likes tea")
    exec("".join(blocks("python")).replace(in_words, repr(scripted)), {"model": Scripted()})
    assert re.search(r"names no user.*\n1\n", capsys.readouterr().out)


def test_the_policy(world, tmp_path):
    def send_email():
        raise AssertionError("It must be held.")

    policy = tmp_path / "policy.yaml"
    policy.write_text(*blocks("yaml"))
    agent = protect(world.agent(tools=[send_email]), policy=policy)
    assert "waiting for approval" in world.run(agent, ask("send_email")).content
    assert "successfully" in world.run(agent, CLEAR).content
    MemoryManager(db=agent.db).clear_user_memories(user_id="bob")
    assert world.texts("bob") == []


def test_every_method_is_listed():
    rows = re.findall(r"^\| (?:Writes|Deletes|Reads) \|(.*)", PAGE, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == set(PROFILE.tools)
