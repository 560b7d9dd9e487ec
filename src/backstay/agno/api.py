"""The functions that applications call."""

import os
import warnings
from collections.abc import Coroutine, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, overload

from agno.agent import Agent
from agno.db.base import AsyncBaseDb, BaseDb
from agno.learn import LearningMachine
from agno.team import Team

from backstay.agno import agents, policies, polling, tools
from backstay.agno import db as dbs
from backstay.agno.confine import run_user
from backstay.agno.driver import Driver
from backstay.agno.scope import Options, Refused, current
from backstay.agno.stores import borrow, drive
from backstay.errors import BackstayError, BadInput
from backstay.guard.turns import PATIENCE_SECONDS
from backstay.store.opening import default_path, names_database

Protected = TypeVar("Protected", bound=Agent | Team | BaseDb | AsyncBaseDb)
FilePath = str | os.PathLike[str]

_HISTORY = (
    *("add_history_to_context", "read_chat_history", "read_tool_call_history"),
    *("search_past_sessions", "search_session_history", "add_team_history_to_members"),
)


def protect(
    target: Protected,
    *,
    policy: FilePath | None = None,
    store: FilePath | None = None,
    name: str | None = None,
) -> Protected:
    """Keep each memory and learning operation to one user, log it, and save what it removes.

    An Agent or a Team is changed and returned. For a db, use the one that is returned.
    """
    if not isinstance(target, Agent | Team | BaseDb | AsyncBaseDb):
        raise TypeError(f"protect() takes an Agent, a Team or a db, not {type(target).__name__}.")
    own = Options(None if policy is None else Path(policy).absolute(), _located(store), name)
    if own.policy:
        policies.watch(own.policy)
    is_db = isinstance(target, BaseDb | AsyncBaseDb)
    before = dbs.options_of(target) if is_db else agents.options_of(target)
    earlier, holder = before or (Options(), Options())
    holder = holder.over(_from_environment())
    with borrow(own.over(earlier).over(holder).store, blocking=True):
        pass  # A store that cannot be opened should stop the start, and not the first request.
    if is_db:
        wrapper: Protected = dbs.wrap(target, own, holder)
        return wrapper
    tools.install()
    parts: dict[int, Any] = {}
    agents.adopt(target, holder, parts, own)
    if before is None and (uncovered := sorted(set(_uncovered(parts.values())))):
        warnings.warn(
            f"Backstay keeps memories apart by user, but not {' or '.join(uncovered)}. "
            'See "What is not covered" in docs/agno.md.',
            stacklevel=2,
        )
    return target


@overload
def forget_user_memories(db: BaseDb, user_id: str) -> int: ...
@overload
def forget_user_memories(db: AsyncBaseDb, user_id: str) -> Coroutine[Any, Any, int]: ...
def forget_user_memories(db: BaseDb | AsyncBaseDb, user_id: str) -> Any:
    """Delete one user's memories and Backstay's copies of their data, and return the count."""
    if user_id is None or user_id == "":
        raise Refused("forget_user_memories() needs the id of a user.")
    driver, options = _behind(db)

    async def forget() -> Any:
        count = await dbs.call(driver, options, "forget_user_memories", {"user_id": user_id})
        for location in {each.store for each in driver.options}:
            with borrow(location, driver.blocking) as store:
                await store.purge(str(user_id))
        return count

    return drive(forget()) if driver.blocking else forget()


@overload
def undo(
    db: BaseDb, id: str | None = None, *, user_id: str | None = None, force: bool = False
) -> dict[str, int]: ...
@overload
def undo(
    db: AsyncBaseDb, id: str | None = None, *, user_id: str | None = None, force: bool = False
) -> Coroutine[Any, Any, dict[str, int]]: ...
def undo(
    db: BaseDb | AsyncBaseDb,
    id: str | None = None,
    *,
    user_id: str | None = None,
    force: bool = False,
) -> Any:
    """Undo the call with this id, or else the user's latest. Count the records by their fate."""
    driver, options = _behind(db)
    work = _undo(driver, options, id, None if user_id is None else str(user_id), force)
    return drive(work) if driver.blocking else work


async def _undo(
    driver: Driver, options: Options, id: str | None, user: str | None, force: bool
) -> dict[str, int]:
    if own := run_user(current.get()):
        if user not in (None, own):
            raise Refused("A run can undo only the calls of its own user.")
        user = own
    if id is None and user is None:
        raise BadInput("undo() needs an id from `backstay undo list`, or a user_id.")
    polling.serve(driver, options)
    with borrow(options.store, driver.blocking) as store:
        backend = await polling.snapshots_backend(store, driver, options.server)
        if id is None:
            snapshots = [s for s in await store.snapshots(user, backend) if s.state == "available"]
            found = next(iter(snapshots), None)
        else:
            found = await store.snapshot(id)
        if not found or found.backend != backend or user not in (None, found.user):
            raise Refused("This db has no such call to undo. It may have expired or been purged.")
        await store.request_undo(found.id, user or "the application", force)
        await polling.undo(driver, options.store, found, PATIENCE_SECONDS)
        after = await store.snapshot(found.id)
        if not after or after.problem or after.awaits_undo:
            why = (after and after.problem) or f"See: backstay undo show {found.id}"
            raise BackstayError(f"The undo did not finish. {why}")
        return {str(state): n for state, n in (await store.record_states(found.id)).items()}


def _behind(db: Any) -> tuple[Driver, Options]:
    """The application may hand over its own object, from which a protected one was made."""
    if not isinstance(db, BaseDb | AsyncBaseDb):
        raise TypeError(f"This takes a db, such as agent.db, not {type(db).__name__}.")
    driver, (own, holder), scope = dbs.driver_of(db), dbs.options_of(db), current.get()
    if not hasattr(db, "_backstay_options"):
        holder = driver.options[-1] if driver.options else _from_environment()
    options = own.over((scope and scope.options) or holder)
    polling.serve(driver, options)
    return driver, options


def _from_environment() -> Options:
    return Options(store=_located(os.environ.get("BACKSTAY_STORE") or default_path()))


def _located(store: FilePath | None) -> str | None:
    """Absolute, since the application may change its folder."""
    if not store:
        return None
    return str(store) if names_database(str(store)) else str(Path(store).absolute())


def _uncovered(parts: Iterable[Any]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Agent | Team) and any(getattr(part, f, None) for f in _HISTORY):
            yield "chat history"
        if isinstance(part, Agent | Team | LearningMachine) and part.knowledge is not None:
            yield "knowledge"
        if isinstance(part, LearningMachine) and part.entity_memory:
            config = getattr(part.entity_memory, "config", part.entity_memory)
            if getattr(config, "namespace", part.namespace) != "user":
                yield "entity memory in a shared namespace"
