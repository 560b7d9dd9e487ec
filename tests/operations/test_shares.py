"""One caller's flood is refused, and leaves room for the others."""

import asyncio
import http.client
from contextlib import ExitStack, closing

import aiohttp

from tests.operations.cluster import bearer, fetch, grant, initialize, modern_call, ping
from tests.support.waiting import PATIENCE, wait_until


def user(token, name):
    return bearer(token) | {"Backstay-User": name}


def test_a_flood_of_calls_takes_three_quarters_of_the_cap(backstay, gate):
    url, token = backstay.serve().url("shared"), grant(backstay, "shared", None)

    async def one(client):
        body, headers = modern_call(token, "wait", {}, "flood")
        async with client.post(url, data=body, headers=headers) as response:
            return response.status, response.headers.get("Retry-After"), await response.text()

    async def flood():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            answers = asyncio.as_completed([one(client) for _ in range(800)], timeout=60)
            refused = {await next(answers) for _ in range(32)}  # While all the others still wait.
            other = await asyncio.to_thread(fetch, url, *modern_call(token, "work", {}, "bob"))
            gate.touch()
            return refused, other, [(await answer)[0] for answer in answers]

    [(status, retry_after, text)], other, rest = asyncio.run(flood())

    assert (status, retry_after) == (503, "1")
    assert "You have 768 requests in flight" in text
    assert other.passed
    assert rest == [200] * 768
    assert fetch(url, *modern_call(token, "work", {}, "flood")).passed


def test_bodies_that_never_finish_arriving_take_only_a_share(backstay, gate):
    gateway = backstay.serve(env={"BACKSTAY_MAX_CALLS_IN_FLIGHT": "4"})
    token = grant(backstay, "shared", None)

    def begin(name):
        """Return the status with which the headers alone are answered."""
        _, headers = modern_call(token, "work", {}, name)
        connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=PATIENCE)
        held.enter_context(closing(connection))
        waiting = {"Content-Length": "1000000", "Expect": "100-continue"}
        connection.request("POST", "/mcp/shared", headers=headers | waiting)
        return int(connection.sock.recv(12).split()[1])

    with ExitStack() as held:
        assert [begin(name) for name in [*["flood"] * 4, "bob"]] == [100, 100, 100, 503, 100]
        held.close()
        wait_until(lambda: begin("flood") == 100)


def test_a_flood_of_sessions_ends_only_its_own(backstay, gate):
    url = backstay.serve(env={"BACKSTAY_MAX_SESSIONS": "20"}).url("shared")
    token = grant(backstay, "shared", None)
    bob, flooder = user(token, "bob"), user(token, "flood")
    oldest = initialize(url, bob)

    flood = [initialize(url, flooder) for _ in range(40)]

    assert [ping(url, flooder, greeting).status for greeting in flood] == [404] * 25 + [200] * 15
    assert ping(url, bob, initialize(url, bob)).status == ping(url, bob, oldest).status == 200


def test_a_flood_of_children_leaves_some(backstay, gate):
    url = backstay.serve(env={"BACKSTAY_MAX_CHILDREN": "4"}).url("own")
    token = grant(backstay, "own", None)

    answers = [initialize(url, user(token, name)) for name in [*["flood"] * 4, "bob", "carol"]]

    assert [answer.status for answer in answers] == [200, 200, 200, 503, 200, 503]
    assert "Your share of the 4 server processes" in answers[3].text
    assert "All 4 server processes" in answers[5].text
