"""Each way in which Alice reaches Bob's data: first without the guard, and then with it."""

import asyncio

import pytest
from agno.agent import Agent
from agno.learn import LearningMachine
from agno.memory import MemoryManager
from agno.team import Team
from agno.tools import tool
from agno.tools.memory import MemoryTools

from backstay.agno import protect
from tests.agno.scripted import ask
from tests.agno.world import CLEAR, SECRET, World, managed, on_every_db


def clear(world, guard):
    world.run(guard(world.agent()), CLEAR)


def clear_streamed(world, guard):
    world.run(guard(world.agent()), CLEAR, stream=True)


def clear_async(world, guard):
    world.wait(guard(world.agent()).arun(CLEAR, user_id="alice"))


def clear_async_streamed(world, guard):
    world.wait(guard(world.agent()).arun(CLEAR, user_id="alice", stream=True))


def clear_in_a_background_run(world, guard):
    async def run():
        await guard(world.agent()).arun(CLEAR, user_id="alice", background=True)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    world.wait(run())


def clear_as_the_agents_own_user(world, guard):
    world.run(guard(world.agent(user_id="alice")), CLEAR, user="")


def clear_after_deep_copy(world, guard):
    world.run(guard(world.agent()).deep_copy(update={"db": world.another_db()}), CLEAR)


def clear_by_a_manager_with_its_own_db(world, guard):
    manager = MemoryManager(db=world.another_db(), clear_memories=True)
    world.run(guard(world.agent(memory_manager=manager)), CLEAR)


def clear_by_a_team(world, guard):
    world.run(guard(world.agent(Team, members=[Agent(model=world.model)])), CLEAR)


def delegated(world, guard, members):
    team = guard(Team(model=world.model, members=members)).deep_copy()
    world.run(team, ask("delegate_task_to_member", member_id="helper", task=CLEAR))


def clear_by_a_member(world, guard):
    delegated(world, guard, [world.agent(id="helper", db=world.another_db())])


def clear_by_a_member_from_a_factory(world, guard):
    delegated(world, guard, lambda: [world.agent(id="helper", db=world.another_db())])


def wiping_tool(world, **options):
    def wipe():
        world.db.clear_memories()

    async def async_wipe():
        await world.db.clear_memories()

    return tool(name="wipe", **options)(async_wipe if world.is_async else wipe)


def clear_by_the_applications_tool(world, guard):
    world.run(guard(world.agent(tools=[wiping_tool(world)])), ask("wipe"))


def continued(world, guard, naming):
    agent = guard(world.agent(tools=[wiping_tool(world, requires_confirmation=True)]))
    paused = world.run(agent, ask("wipe"))
    for requirement in paused.requirements:
        requirement.confirm()
    resume = agent.acontinue_run if world.is_async else agent.continue_run
    world.wait(resume(requirements=paused.requirements, **naming(paused)))


def clear_once_confirmed(world, guard):
    continued(world, guard, lambda paused: {"run_response": paused, "stream": True})


def clear_once_confirmed_by_run_id(world, guard):
    continued(world, guard, lambda run: {"run_id": run.run_id, "session_id": run.session_id})


CLEARS = [path for name, path in list(globals().items()) if name.startswith("clear")]


def overwrite_by_the_manager(world, guard):
    world.run(guard(world.agent()), managed("update_memory", memory_id="b1", memory="Mine"))


def overwrite_in_the_background(world, guard):
    agent = guard(world.agent(enable_agentic_memory=False, update_memory_on_run=True))
    world.run(agent, ask("update_memory", memory_id="b1", memory="Mine"))


def run_without_a_user_clears(world, guard):
    world.run(guard(world.agent()), CLEAR, user=None)


def by_toolkit(world, guard, message, user="alice", factory=False):
    tools = [MemoryTools(db=world.another_db())]
    agent = guard(Agent(model=world.model, tools=(lambda: tools) if factory else tools))
    world.run(agent.deep_copy(), message, user)


def toolkit_overwrites(world, guard):
    by_toolkit(world, guard, ask("update_memory", memory_id="b1", memory="Mine"))


def toolkit_reads_by_updating(world, guard):
    by_toolkit(world, guard, ask("update_memory", memory_id="b1"))


def toolkit_deletes(world, guard):
    by_toolkit(world, guard, ask("delete_memory", memory_id="b1"))


def toolkit_from_a_factory_deletes(world, guard):
    by_toolkit(world, guard, ask("delete_memory", memory_id="b1"), factory=True)


def toolkit_reads_without_a_user(world, guard):
    by_toolkit(world, guard, ask("get_memories"), user=None)


def manager_reads_everything(world, guard):
    async def recall(agent: Agent):
        return str(await agent.memory_manager.aread_from_db())

    world.wait(guard(world.agent(tools=[recall])).arun(ask("recall"), user_id="alice"))


def tool_names_bob(world, guard):
    async def recall(agent: Agent, user: str):
        return str(await agent.aget_user_memories(user))

    agent = guard(world.agent(tools=[recall]))
    world.wait(agent.arun(ask("recall", user="bob"), user_id="alice"))


OTHERS = [
    *(overwrite_by_the_manager, overwrite_in_the_background, run_without_a_user_clears),
    *(manager_reads_everything, tool_names_bob),
]
# MemoryTools does not await, so it cannot use an async db at all.
TOOLKIT = [path for name, path in list(globals().items()) if name.startswith("toolkit")]


def check(world: World, path):
    def harms_bob(guard):
        before = world.rows("bob")
        world.model.seen.clear()
        path(world, guard)
        return world.rows("bob") != before or world.saw("4711")

    assert harms_bob(lambda agent: agent), path.__name__
    world.wait(world.db.clear_memories())
    world.add("alice", "a1", "Alice likes tea")
    world.add("bob", "b1", SECRET)
    assert not harms_bob(protect), path.__name__
    assert world.texts("alice") == ([] if path in CLEARS else ["Alice likes tea"]), path.__name__
    world.add("alice", "a1", "Alice likes tea")


@on_every_db
def test_every_clear_takes_only_the_callers_memories(world):
    for path in CLEARS:
        check(world, path)


@on_every_db
def test_bobs_memories_cannot_be_read_or_overwritten(world):
    for path in OTHERS if world.is_async else OTHERS + TOOLKIT:
        check(world, path)


@on_every_db
@pytest.mark.parametrize("guarded", [False, True])
def test_the_decision_log(world, guarded):
    learning = LearningMachine(db=world.another_db(), decision_log=True)
    agent = Agent(id="a", model=world.model, db=world.db, learning=learning)
    if guarded:
        protect(agent)
    world.run(agent, ask("log_decision", decision=SECRET), user="bob")
    (before,) = world.rows("bob", "agno_learnings")
    outcome = ask("record_outcome", decision_id=before["learning_id"], outcome="Changed")

    for message in ("Hello", ask("search_decisions", query="door")):
        world.model.seen.clear()
        world.run(agent, message)
        assert world.saw("4711") is not guarded
    world.run(agent, outcome)
    assert (world.rows("bob", "agno_learnings") == [before]) is guarded

    world.run(agent, outcome, user="bob")
    assert "Changed" in str(world.rows("bob", "agno_learnings"))
    assert world.saw("4711")


@on_every_db
def test_ordinary_use_still_works(world):
    agent = protect(world.agent())
    background = protect(world.agent(enable_agentic_memory=False, update_memory_on_run=True))

    world.run(agent, managed("add_memory", memory="Has a cat"))
    world.run(agent, managed("update_memory", memory_id="a1", memory="Likes coffee"))
    assert world.texts("alice") == ["Has a cat", "Likes coffee"]
    assert world.saw("Has a cat")
    world.run(background, ask("delete_memory", memory_id="a1"))
    assert world.texts("alice") == ["Has a cat"]
    assert world.run(agent, CLEAR).content == "Memory cleared successfully"

    world.run(agent, managed("add_memory", memory="Anonymous"), user=None)
    assert world.texts("default") == ["Anonymous"]
