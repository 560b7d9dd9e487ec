"""Make an Agent's or a Team's runs known to the dbs that it holds.

A protected object gets a subclass of its own class, which `deep_copy` keeps.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import copy_context
from functools import cache, wraps
from types import SimpleNamespace
from typing import Any

from agno.agent import Agent
from agno.db.base import AsyncBaseDb, BaseDb
from agno.team import Team
from agno.tools import Toolkit
from agno.tools.function import Function

from backstay.agno import polling
from backstay.agno.db import driver_of, wrap
from backstay.agno.scope import DEFAULT_USER, Options, Scope, current, setting

# The attributes that lead from an agent to whatever else may hold a db.
_PARTS = (
    *("members", "reasoning_agent", "tools", "memory_manager", "learning", "_learning"),
    *("user_profile", "user_memory", "session_context", "entity_memory", "decision_log"),
    *("custom_stores", "_stores", "config", "entrypoint", "source_toolkit"),
)


def options_of(agent: object) -> tuple[Options, Options] | None:
    """A protected agent's own options and its holder's."""
    return getattr(type(agent), "_backstay_options", None)


def adopt(part: Any, holder: Options, seen: dict[int, Any], own: Options | None = None) -> None:
    """Protect the part, and all that it holds. `seen` ends up with each of them."""
    if inspect.ismethod(part):
        part = part.__self__
    if id(part) in seen:
        return
    seen[id(part)] = part
    if isinstance(part, list | tuple | dict):
        for item in part.values() if isinstance(part, dict) else part:
            adopt(item, holder, seen)
        return
    if isinstance(part, Agent | Team):
        before = options_of(part)
        own = (own or Options()).over(before[0] if before else Options())
        base = type(part).__base__ if "_backstay_options" in vars(type(part)) else type(part)
        part.__class__ = _protected_class(base, own, holder)
        holder = own.over(holder)
        for name in ("tools", "members"):
            if callable(made := getattr(part, name, None)) and not isinstance(made, Toolkit):
                setattr(part, name, made if isinstance(made, Function) else _adopting(made))
    for name, value in list(getattr(part, "__dict__", {}).items()):
        if isinstance(value, BaseDb | AsyncBaseDb):
            vars(part)[name] = wrap(value, Options(), holder)
        elif name in _PARTS and value is not None:
            adopt(value, holder, seen)


def _adopting(factory: Callable[..., Any]) -> Callable[..., Any]:
    """Tools and members that a function makes exist only once a run has called it."""
    if hasattr(factory, "_backstay_adopts"):
        return factory

    def adopted(made: Any) -> Any:
        if (scope := current.get()) and scope.options is not None:
            adopt(made, scope.options, {})
        return made

    async def make_async(*args: Any, **kwargs: Any) -> Any:
        return adopted(await factory(*args, **kwargs))

    def make(*args: Any, **kwargs: Any) -> Any:
        return adopted(factory(*args, **kwargs))

    wrapper = wraps(factory)(make_async if inspect.iscoroutinefunction(factory) else make)
    vars(wrapper)["_backstay_adopts"] = True
    return wrapper


@cache
def _protected_class(base: Any, own: Options, holder: Options) -> Any:
    def background_executor(agent: Any) -> Any:
        pool = base.background_executor.fget(agent)
        return SimpleNamespace(
            submit=lambda *args, **kwargs: pool.submit(copy_context().run, *args, **kwargs),
            shutdown=pool.shutdown,
        )

    entries = ("run", "arun", "continue_run", "acontinue_run")
    members = {
        **{name: _entry(getattr(base, name), name) for name in entries},
        "background_executor": property(background_executor),  # Threads inherit no context.
        "_backstay_options": (own, holder),
        "__module__": base.__module__,
    }
    return type(base.__name__, (base,), members)


def _entry(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(original)
    def run(agent: Any, *args: Any, **kwargs: Any) -> Any:
        own, holder = agent._backstay_options
        adopt(agent, holder, {})  # It may have been given another db, tool or member since.
        polling.start()
        scope, stored = Scope(DEFAULT_USER, own.over(holder), _location(agent)), None
        user = _first(kwargs.get("user_id"))
        if "continue" in name and user is None:
            paused = args[0] if args else kwargs.get("run_response")
            where = kwargs.get("run_id"), kwargs.get("session_id") or agent.session_id
            if paused is None and all(where) and agent.db:
                if isinstance(agent.db, AsyncBaseDb):
                    stored = lambda: agent.aget_run_output(*where)  # noqa: E731
                else:
                    paused = agent.get_run_output(*where)
            user = kwargs["user_id"] = _first(paused and paused.user_id)
        context = kwargs.get("run_context")
        scope.user = str(_first(user, context and context.user_id, agent.user_id, DEFAULT_USER))

        async def find_user() -> None:
            if stored and (found := await stored()):
                scope.user = str(_first(found.user_id, scope.user))

        with setting(current, scope):
            result = original(agent, *args, **kwargs)
        # Each of these runs only after we have returned.
        if inspect.isawaitable(result):
            return _awaited(result, scope, find_user)
        if isinstance(result, AsyncIterator):
            return _async_stream(result, scope, find_user)
        return _stream(result, scope) if isinstance(result, Iterator) else result

    return run


def _location(agent: Any) -> object:
    if isinstance(agent.db, BaseDb | AsyncBaseDb):
        return driver_of(agent.db).location
    return outer.location if (outer := current.get()) else None


def _first(*users: Any) -> Any:
    return next((user for user in users if user is not None and user != ""), None)


async def _awaited(run: Awaitable[Any], scope: Scope, first: Callable[[], Awaitable[None]]) -> Any:
    await first()
    with setting(current, scope):
        return await run


def _stream(events: Any, scope: Scope) -> Iterator[Any]:
    """The scope holds for each step, and not while the caller has the event."""
    try:
        while True:
            with setting(current, scope):
                event = next(events, scope)
            if event is scope:
                return
            yield event
    finally:
        with setting(current, scope):
            getattr(events, "close", lambda: None)()


async def _async_stream(
    events: Any, scope: Scope, first: Callable[[], Awaitable[None]]
) -> AsyncIterator[Any]:
    await first()
    try:
        while True:
            with setting(current, scope):
                event = await anext(events, scope)
            if event is scope:
                return
            yield event
    finally:
        if hasattr(events, "aclose"):
            with setting(current, scope):
                await events.aclose()
