"""Whatever bytes a client sends, the server gets only calls that the policy allows, as judged.

The bytes go to a real `backstay run`, and a child keeps every byte that reaches it. The verdict
on those is this file's own: it reads them as the most lenient of servers would.
"""

import json
import random
import re
import sys
import unicodedata
from collections import Counter
from decimal import Decimal

import pytest

from tests.protocol.oracle import read_json, same
from tests.protocol.strategies import damaged

LINES = 4000
POLICY = """
version: "1"
default: deny
tools:
  read:
    bind: {args.user: "${caller.user}"}
  pay:
    require: [{conditions: [{path: args.amount, op: lte, value: 100}]}]
    deny_if: [{conditions: [{path: args.to, op: eq, value: mallory}]}]
  wipe: {action: deny}
"""
SERVER = """
import json, sys
with open(sys.argv[1], "ab", buffering=0) as received:
    for line in sys.stdin.buffer:
        received.write(line)
        if "id" in (message := json.loads(line)):
            result = {"content": [], "tools": []}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
HARMLESS = ("ping", "tools/list", "notifications/initialized", "notifications/cancelled")

# The first of each is the usual one.
METHODS = ['"tools/call"', '"tools\\/call"', '"Tools/call"', '"tools/call\\u0000"', '"tasks/get"']
METHODS += ['"resources/read"', *map(json.dumps, HARMLESS)]
NAMES = ['"wipe"', '"other"', '"Pay"', '"pay "', '"pay\\u0000"', '"w\\u0069pe"', '["pay"]', "null"]
AMOUNTS = ["5", "100", "100.0", "1e2", "-1", "101", "1e3", "100.00000000000000000001", "1e400"]
AMOUNTS += ['"500"', '"5"', "true", "null", "NaN", "[500]", str(2**64 + 5)]
PEOPLE = ['"alice"', '"bob"', '"mallory"', '"m\\u0061llory"', '["mallory"]', '""', "null", "0"]
SMUGGLED = '\r{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"wipe"}}\r'


def is_allowed(name, arguments):
    if name == "read":
        return arguments.get("user") == "alice"
    amount, to = arguments.get("amount"), arguments.get("to")
    within = type(amount) in (int, Decimal) and amount <= 100
    return name == "pay" and within and (to is None or (type(to) is str and to != "mallory"))


def leniently(fields, keep):
    """Read keys without regard to case, width or a NUL. Of two alike, `keep` picks one."""
    found = {}
    for key, value in keep(fields.items()):
        found[unicodedata.normalize("NFKC", key.split("\0")[0]).upper().lower()] = value
    return found


class Sender:
    """Writes JSON by hand, so that keys can be repeated and misspelt."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def line(self, n):
        tool = self.random.choice(['"pay"', '"read"'])
        arguments = self.object(amount=AMOUNTS, to=PEOPLE, user=PEOPLE, n=[str(n)])
        params = self.object(name=[tool, *NAMES], arguments=[arguments, json.dumps(arguments)])
        message = self.object(
            jsonrpc=['"2.0"'],
            id=[str(n), f'"{n}"', "null", "1.5", "1"],
            method=METHODS,
            params=[params, f"[{params}]", f'{{"x":{SMUGGLED}}}', '{"name":"wipe"}'],
        )
        if self.sometimes(0.02):
            message = f"[{message},{SMUGGLED}]"
        return damaged(message.encode(), self.random) if self.sometimes(0.15) else message.encode()

    def object(self, **choices):
        pairs = []
        for key, values in choices.items():
            if not self.sometimes(0.03):
                value = self.random.choice(values) if self.sometimes(0.25) else values[0]
                pairs.append(f'"{key}":{value}')
            if self.sometimes(0.03):
                pairs.append(f'"{self.twin(key)}":{self.random.choice(values)}')
        self.random.shuffle(pairs)
        return "{" + ",".join(pairs) + "}"

    def twin(self, key):
        wide, escaped = chr(ord(key[0]) + 0xFEE0) + key[1:], f"\\u{ord(key[0]):04x}{key[1:]}"
        twins = [key, key.title(), key + "\\u0000", key.replace("s", "\u017f"), wide, escaped]
        return self.random.choice(twins)

    def sometimes(self, chance):
        return self.random.random() < chance


def received_calls(data):
    """Check every line that the server got, and yield each call's tool and arguments."""
    for line in re.split(rb"\r\n|\r|\n", data)[:-1]:  # Some servers end a line at a bare CR.
        message = read_json(line)
        for keep in list, reversed:
            envelope = leniently(message, keep)
            assert envelope["method"] == message["method"], line
            if envelope["method"] not in HARMLESS:
                assert envelope["method"] == "tools/call" and type(envelope["id"]) is int, line
                params = leniently(envelope["params"], keep)
                assert is_allowed(params["name"], leniently(params["arguments"], keep)), line
        if message["method"] == "tools/call":
            yield message["params"]["name"], message["params"]["arguments"]


def sent_calls(data):
    """What each line asks for, once the policy has filled in the user."""
    for line in data.split(b"\n"):
        try:
            params = read_json(line)["params"]
            name, arguments = params["name"], {**(params.get("arguments") or {})}
        except (ValueError, LookupError, TypeError):
            continue
        if name == "read" and arguments.get("user") is None:
            arguments["user"] = "alice"
        yield name, arguments


@pytest.mark.parametrize("seed", [1, 2])
def test_the_server_gets_only_allowed_calls_as_they_were_judged(backstay, tmp_path, seed):
    sender, received = Sender(seed), tmp_path / "received"
    data = b"".join(sender.line(n) + b"\n" for n in range(LINES))
    options = ["--policy", backstay.write("policy.yaml", POLICY), "--user", "alice"]
    server = [sys.executable, backstay.write("server.py", SERVER), received]
    client = backstay.run(*options, "--", *server, env={"BACKSTAY_MAX_CALLS_IN_FLIGHT": "9999"})

    client.send(data)
    last = {"name": "pay", "arguments": {"amount": 1, "to": "bob"}}
    reply = client.exchange({**client.message("tools/call", last), "id": "last"})
    assert reply["result"] == {"content": [], "tools": []}
    assert client.close() == 0
    assert "inside Backstay" not in client.process.stderr

    calls = list(received_calls(received.read_bytes()))
    assert LINES / 10 < len(calls) < LINES / 2  # Both verdicts were common.
    asked = {}
    for name, arguments in [*sent_calls(data), tuple(last.values())]:
        asked.setdefault(str(arguments.get("n")), []).append([name, arguments])
    for name, arguments in calls:
        candidates = asked[str(arguments.get("n"))]
        matches = [n for n, call in enumerate(candidates) if same(call, [name, arguments])]
        assert matches, f"Nobody asked for {name} {arguments}, or not this often."
        del candidates[matches[0]]
    logged = Counter(row["tool"] for row in backstay.log() if row["decision"] == "allow")
    assert logged == Counter(name for name, _ in calls)
