"""What a tool's input schema declares: its parts, its defaults, and how it is listed."""

from collections.abc import Iterable
from operator import is_not
from typing import Any
from urllib.parse import unquote

from backstay.policy.values import descend
from backstay.protocol.strict_json import Json

_COMBINERS = ("allOf", "anyOf", "oneOf")


def parts(schemas: Iterable[Any], root: Json) -> list[Json]:
    """These schemas, and all that they take in through references and combinations."""
    found: dict[int, Json] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(_referent(schema, root))
            for keyword in _COMBINERS:
                waiting += member(schema, keyword, list)
    return list(found.values())


def property_parts(schemas: list[Json], key: str, root: Json) -> list[Json]:
    return parts((member(schema, "properties", dict).get(key) for schema in schemas), root)


def member(schema: Json, keyword: str, shape: type) -> Any:
    """Servers write schemas, so a keyword of the wrong shape counts as empty."""
    value = schema.get(keyword)
    return value if isinstance(value, shape) else shape()


def defaults(root: Json | None, keys: tuple[str, ...], arguments: Json) -> list[Any]:
    """What the server may fill in for a missing argument, on its own or within its parent."""
    if root is None:
        return []
    schemas = parts([root], root)
    for depth, key in enumerate(keys, 1):
        schemas = property_parts(schemas, key, root)
        if descend(arguments, keys[:depth]) is None:
            values = [descend(schema.get("default"), keys[depth:]) for schema in schemas]
            if found := [value for value in values if value is not None]:
                return found
    return []


def without(root: Json, keys: tuple[str, ...]) -> Json:
    """A copy of the schema that neither lists nor requires the argument at `keys`."""
    done: dict[tuple[int, int], Any] = {}

    def drop(schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict):
            return schema
        if (id(schema), depth) not in done:
            done[id(schema), depth] = schema  # Ends a cycle of references.
            done[id(schema), depth] = rewrite(schema, depth)
        return done[id(schema), depth]

    def rewrite(schema: Json, depth: int) -> Json:
        key, copy = keys[depth], dict(schema)
        properties = member(schema, "properties", dict)
        if depth + 1 < len(keys):
            if (inner := drop(properties.get(key), depth + 1)) is not properties.get(key):
                copy["properties"] = {**properties, key: inner}
        else:
            if key in properties:
                copy["properties"] = {k: v for k, v in properties.items() if k != key}
            if key in member(schema, "required", list):
                copy["required"] = [name for name in schema["required"] if name != key]
        for keyword in _COMBINERS:
            old = member(schema, keyword, list)
            new = [drop(branch, depth) for branch in old]
            if any(map(is_not, old, new)):
                copy[keyword] = new
        # Other arguments may share the definition, so it is changed in a copy, in place of $ref.
        referent = _referent(schema, root)
        if (changed := drop(referent, depth)) is not referent:
            del copy["$ref"]
            if any(keyword in copy for keyword in ("properties", "required", *_COMBINERS)):
                return {**copy, "allOf": [*member(copy, "allOf", list), changed]}
            return {**changed, **copy}
        return copy if any(map(is_not, copy.values(), schema.values())) else schema

    result: Json = drop(root, 0)
    return result


def _referent(schema: Json, root: Json) -> Any:
    start, *steps = member(schema, "$ref", str).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(key) if isinstance(target, dict) else None
    return target
