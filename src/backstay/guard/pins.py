"""Notice when a tool's definition is no longer the one that was first seen, or accepted since."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from backstay.policy.model import Policy
from backstay.protocol.strict_json import Json, canonical, loads
from backstay.store.contract import Store
from backstay.store.pins import MOST_PINS, Pin

log = logging.getLogger("backstay")

# They tell a model nothing, and differ between versions of the protocol.
_NOT_PINNED = ("_meta", "execution", "icons")


class ServerPins:
    """One server's pins, held in memory so that a call reads nothing from the store."""

    def __init__(
        self, store: Store, server: str, per_user: bool, default: str, on_accept: Callable[[], None]
    ) -> None:
        """`default` applies where a policy has no `on_tool_change`."""
        self._store, self._server, self._per_user = store, server, per_user
        self._default, self._on_accept = default, on_accept
        self._revision: int | None = None
        self._accepted: dict[str, dict[str, bytes]] = {}  # Definitions, by tool and digest.
        self._kept: set[str] = set()  # The digests of changes too.
        self._told: set[str] = set()
        self._risen: dict[str, bool] = {}

    async def refresh(self) -> None:
        if (revision := await self._store.pins_revision(self._server)) != self._revision:
            pins = await self._store.pins(self._server)
            if revision >= (self._revision or 0):  # Another refresh may have overtaken this one.
                self._take(pins, revision)

    async def covers(self, tool: str) -> bool:
        if self._revision is None:
            await self.refresh()
        return tool in self._accepted

    def is_accepted(self, definition: Json) -> bool:
        return digest_of(definition) in self._accepted.get(definition["name"], ())

    def pinned(self, tool: str) -> Json:
        """The version that was accepted last."""
        definition: Json = loads(next(reversed(self._accepted[tool].values())))
        return definition

    async def see(self, definitions: Iterable[Json]) -> None:
        """Pin the tools that are new, and record the changes."""
        if self._revision is None:
            await self.refresh()
        new = [
            Pin(self._server, each["name"], digest, canonical(essence(each)), self._per_user)
            for each in definitions
            if (digest := digest_of(each)) not in self._kept
        ]
        if new:
            await self._store.add_pins(new[:MOST_PINS])
            await self.refresh()

    def withholds(self, policy: Policy, definition: Json) -> bool:
        """For a definition that `see` has been shown."""
        tool, digest = definition["name"], digest_of(definition)
        if tool not in self._accepted:
            self._tell("", "It has too many tools to pin, so those past the limit are withheld.")
            return True
        if digest in self._accepted[tool]:
            return False
        strict = (policy.on_tool_change or self._default) == "withhold"
        if not strict and digest not in self._risen:
            self._risen[digest] = risk_rose(self.pinned(tool), definition)
        withheld = strict or self._risen[digest]
        fate = "is withheld" if withheld else "still works"
        self._tell(
            digest,
            f"A tool has changed, and {fate}. To review it: backstay pins accept {self._server}. "
            f"Tool: {tool!r:.200}",
        )
        return withheld

    def _take(self, pins: list[Pin], revision: int) -> None:
        before, self._accepted, self._revision = self._accepted, {}, revision
        self._kept, self._risen = {pin.digest for pin in pins}, {}
        for pin in pins:
            if pin.accepted:
                self._accepted.setdefault(pin.tool, {})[pin.digest] = pin.definition
        if any(self._accepted.get(tool) != versions for tool, versions in before.items()):
            self._told.clear()
            self._on_accept()

    def _tell(self, key: str, message: str) -> None:
        if len(self._told) > MOST_PINS:
            self._told.clear()
        if key not in self._told:
            self._told.add(key)
            log.warning("%s: %s", self._server, message)


def essence(definition: Json) -> Json:
    """What is pinned of a definition. It is the same in each version of the protocol."""
    kept = {k: v for k, v in definition.items() if v is not None and k not in _NOT_PINNED}
    if isinstance(hints := kept.pop("annotations", {}), dict):
        hints = {key: value for key, value in hints.items() if value is not None}
    if hints:
        kept["annotations"] = hints
    if "outputSchema" in kept:
        kept["outputSchema"] = _unwrapped(kept["outputSchema"])
    return kept


def digest_of(definition: Json) -> str:
    return hashlib.sha256(canonical(essence(definition))).hexdigest()


def risk_rose(before: Json, after: Json) -> bool:
    """By the classifier alone: a profile's word was for the tool as it used to be."""
    # Late, since few tools ever change.
    from backstay.risk.classify import SEVERITIES, classify
    from backstay.risk.findings import hidden_text

    before, after = essence(before), essence(after)
    # A finding is a fixed sentence, so an old one would cover for a new one of its kind.
    if any(hidden_text({"": text}) for _, text in set(_texts(after)) - set(_texts(before))):
        return True
    known = hidden_text(before)  # A wording may also span several texts.
    if any(finding not in known for finding in hidden_text(after)):
        return True
    ranks = ("read", "write", "execute", "other", "financial", "destructive")
    old, new = classify(before), classify(after)
    if ranks.index(new.category) > ranks.index(old.category):
        return True
    return SEVERITIES.index(new.severity) > SEVERITIES.index(old.severity)


def _texts(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each key and string, with the keys that lead to it."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, place)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield place, key
            yield from _texts(inner, (*place, key))


def _unwrapped(schema: Any) -> Any:
    """A legacy result must be an object, so there any other is wrapped as {"result": ...}."""
    if not isinstance(schema, dict):
        return schema
    bare = {key: value for key, value in schema.items() if key != "$schema"}
    inner = bare["properties"].get("result") if isinstance(bare.get("properties"), dict) else None
    wrapper = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
    return _unwrapped(inner) if bare == wrapper else bare
