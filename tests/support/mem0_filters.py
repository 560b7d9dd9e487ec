"""The filter language of the stand-in for Mem0's API in mem0_api.py."""

import operator
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]
Test = Callable[[Json], bool]

SCOPES = ("user_id", "agent_id", "app_id", "run_id")
TIMES = ("created_at", "updated_at", "timestamp", "expiration_date")
ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class ApiError(Exception):
    def __init__(self, status: int, message: str, key: str = "error") -> None:
        super().__init__(message)
        self.status, self.body = status, {key: message}


def moment(value: Any) -> datetime:
    try:
        parsed = datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    except ValueError:
        raise ApiError(400, f"Not a date: {value!r}") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def comparison(field: str, op: str, want: Any) -> Test:
    """One operator applied to one field. `op` is "is" for a bare value."""
    if op == "in" and not isinstance(want, list):
        raise ApiError(400, "'in' takes a list")
    if field in SCOPES:
        if op in ("is", "eq") and want == "*":  # ASSUMED for the explicit "eq" form
            return lambda m: m[field] is not None
        if op in ("is", "eq") and isinstance(want, str):
            return lambda m: bool(m[field] == want)
        if op == "ne":  # also matches records where the field is null
            return lambda m: bool(m[field] != want)
        if op == "in":
            return lambda m: m[field] is not None and m[field] in want
    if field in TIMES and op in ("is", "ne", "in", *ORDERINGS):
        check = {"is": operator.eq, "in": operator.eq, "ne": operator.ne, **ORDERINGS}[op]
        points = [moment(v) for v in (want if op == "in" else [want])]
        return lambda m: bool(m.get(field)) and any(check(moment(m[field]), p) for p in points)
    if field == "memory_ids" and op in ("is", "in") and isinstance(want, list):
        return lambda m: m["id"] in want
    if field == "categories" and op in ("in", "contains"):
        return lambda m: False  # ASSUMED: nothing is ever categorised here
    if field == "keywords" and op == "contains":
        return lambda m: str(want) in m["memory"]
    if field == "keywords" and op == "icontains":
        return lambda m: str(want).lower() in m["memory"].lower()
    raise ApiError(400, f"Unsupported filter: {field} {op}")


def metadata_test(key: str, want: Any) -> Test:
    op, value = next(iter(want.items())) if isinstance(want, dict) and want else ("eq", want)
    if op == "contains":
        return lambda m: str(value) in str(m["metadata"].get(key, ""))
    if op in ("eq", "ne"):
        return lambda m: bool(m["metadata"].get(key) == value) == (op == "eq")
    raise ApiError(400, f"Unsupported filter: metadata {op}")


def logical(op: str, value: Any) -> Test:
    if op == "NOT" and isinstance(value, dict):
        value = [value]
    if not isinstance(value, list) or not value:
        raise ApiError(400, f"{op} takes a non-empty list")
    parts = [compile_filter(part) for part in value]
    if op == "AND":
        return lambda m: all(part(m) for part in parts)
    # ASSUMED: NOT over a list means "none of these".
    return lambda m: any(part(m) for part in parts) == (op == "OR")


def compile_filter(node: Any) -> Test:
    """Sibling keys are ANDed, except that an OR next to an AND is dropped."""
    if not isinstance(node, dict) or not node:
        raise ApiError(400, "A filter must be a non-empty object")
    tests: list[Test] = []
    for key, value in node.items():
        if key == "OR" and "AND" in node:
            continue
        if key in ("AND", "OR", "NOT"):
            tests.append(logical(key, value))
        elif key == "metadata" and isinstance(value, dict):
            tests += [metadata_test(k, v) for k, v in value.items()]
        elif isinstance(value, dict) and value:
            tests += [comparison(key, op, want) for op, want in value.items()]
        else:
            tests.append(comparison(key, "is", value))
    return lambda m: all(test(m) for test in tests)


def names_a_scope(node: Json) -> bool:
    """ASSUMED reading of "positively scoped": one id, `in` or "*" anywhere outside a NOT."""
    for key, value in node.items():
        if key in SCOPES and (not isinstance(value, dict) or {"eq", "in"} & value.keys()):
            return True
        counts = key == "AND" or (key == "OR" and "AND" not in node)
        if counts and any(names_a_scope(part) for part in value):
            return True
    return False
