"""A limit holds exactly, across processes and across crashes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.harness import entry
from tests.support.waiting import PATIENCE, wait_clear_of_window_edge, wait_until
from tests.support.wire import HttpClient, decision_of

LIMIT = {"counter": "sends", "window": "day", "max": 10, "scope": "grant"}
POLICY = {"version": "1", "default": "deny", "tools": {"send": {"limits": [LIMIT]}}}
CALL = {"name": "send", "arguments": {}}


@pytest.fixture
def upstream(recording_server):
    wait_clear_of_window_edge(window=24 * 3600, needed=120)
    return recording_server(["send"])


@pytest.fixture
def start(backstay, host, upstream):
    """Start one more process on the store. Its client, always Alice's, has it as `process`."""
    policy = backstay.write("policy.json", POLICY)
    if host == "run":
        options = ["--user", "alice", "--policy", policy, "--", *upstream.command]
        return lambda: backstay.run(*options).initialize()
    backstay.configure(mail=entry(upstream.command, policy=policy))
    token = backstay.grant("mail")

    def start():
        gateway = backstay.serve()
        client = HttpClient(gateway.url("mail"), token).initialize()
        client.process = gateway
        return client

    return start


def call_at_once(clients):
    """Make one call for each item of `clients`, none waiting for another's result."""
    if isinstance(clients[0], HttpClient):
        barrier = threading.Barrier(len(clients), timeout=PATIENCE)

        def call(client):
            barrier.wait()
            return client.call("send")

        with ThreadPoolExecutor(len(clients)) as threads:
            return list(threads.map(call, clients))
    for client in clients:
        client.send(client.message("tools/call", CALL))
    return [client.receive()["result"] for client in clients]


def passed(results):
    refusals = [decision for result in results if (decision := decision_of(result))]
    assert all("retry_after" in decision for decision in refusals), refusals
    return len(results) - len(refusals)


def test_of_100_calls_at_once_through_three_processes_ten_pass(backstay, start, upstream):
    clients = itertools.cycle([start(), start(), start()])

    results = call_at_once(list(itertools.islice(clients, 100)))

    assert passed(results) == len(upstream.calls) == 10
    decisions = sorted(row["decision"] for row in backstay.log())
    assert decisions == ["allow"] * 10 + ["deny"] * 90
    backstay("log", "verify")


def test_a_kill_and_a_restart_refund_nothing(backstay, start, upstream):
    for calls, allowed in [(6, 6), (6, 4), (6, 0)]:
        client = start()
        assert passed(call_at_once([client] * calls)) == allowed
        client.process.kill()

    assert len(upstream.calls) == 10
    assert len(backstay.log()) == 18
    backstay("log", "verify")


@pytest.mark.parametrize("host", ["run"])
def test_a_kill_amid_calls_refunds_nothing(backstay, start, upstream):
    client = start()
    for _ in range(6):
        client.send(client.message("tools/call", CALL))
    wait_until(lambda: upstream.calls, "a call to reach the server")
    client.process.kill()
    spent = len(backstay.log())

    assert passed(call_at_once([start()] * 20)) == 10 - spent
    assert 10 - spent < len(upstream.calls) <= 10
    backstay("log", "verify")
