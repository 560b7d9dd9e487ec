import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstay.protocol.framing import EDGE, Event, EventBuffer, LineBuffer, Oversize
from tests.protocol import oracle

LIMIT = 1000
BOM = b"\xef\xbb\xbf"
LONG = b"<" * EDGE + b"x" * LIMIT + b">" * EDGE


def event(data, name=b"message", id=None, retry=None):
    return Event(name, data, id, retry)


LINES = {
    "one": (b"a\n", [b"a"]),
    "blank": (b"\na\n\n", [b"", b"a", b""]),
    "only a line feed ends one": (b"a\rb\r\n", [b"a\rb\r"]),
    "any script": ("é\u2028名\n".encode(), ["é\u2028名".encode()]),
    "at the limit": (b"x" * LIMIT + b"\n", [b"x" * LIMIT]),
    "past the limit": (b"x" * (LIMIT + 1) + b"\n", [Oversize(b"x" * 2 * EDGE)]),
    "after a long one": (LONG + b"\nb\n", [Oversize(b"<" * EDGE + b">" * EDGE), b"b"]),
}
EVENTS = {
    "one": (b"data: a\n\n", [event(b"a")]),
    "CRLF": (b"data: a\r\ndata: b\r\n\r\n", [event(b"a\nb")]),
    "CR": (b"data: a\rdata: b\r\r", [event(b"a\nb")]),
    "mixed endings": (b"data: a\r\n\ndata: b\n\r", [event(b"a"), event(b"b")]),
    "one space goes": (b"data:a\ndata:  b:c\ndata\n\n", [event(b"a\n b:c\n")]),
    "BOM at the start only": (BOM + b"data: a\n\n" + BOM + b"data: b\n\n", [event(b"a")]),
    "comments and unknown fields": (b": hi\n\nData: a\nx: y\n\n", []),
    "every field": (b"event: e\nid: 7\nretry: 50\ndata: a\n\n", [event(b"a", b"e", b"7", 50)]),
    "priming": (b"id: 1\ndata:\n\n", [event(b"", id=b"1")]),
    "a name lasts one event": (b"event: e\n\ndata: a\n\n", [event(b"a")]),
    "bad id and retry": (b"id: a\0\nretry: -1\nretry: 9999999999\ndata: a\n\n", [event(b"a")]),
    "at the limit": (b"data: " + b"x" * LIMIT + b"\n\n", [event(b"x" * LIMIT)]),
    "past the limit": (
        b"data: " + b"x" * (LIMIT + 1) + b"\n\ndata: b\n\n",
        [Oversize(b"x" * (2 * EDGE - 1) + b"\n"), event(b"b")],
    ),
    "past the limit in short lines": (b"data: x\n" * LIMIT + b"\n", [Oversize(b"x\n" * EDGE)]),
    "no tail of a long one is an event": (
        LONG + b"\ndata: a\n\ndata: b\n\n",
        [Oversize(b"<" * EDGE + b">" * EDGE), event(b"b")],
    ),
}


@pytest.mark.parametrize("size", [10**6, 1], ids=["whole", "bytewise"])
@pytest.mark.parametrize("trailing", [b"", b"data: next"], ids=["alone", "trailed"])
class TestEachWayOfArriving:
    @pytest.mark.parametrize("case", LINES)
    def test_lines(self, case, size, trailing):
        data, lines = LINES[case]
        buffer = LineBuffer(LIMIT)
        assert oracle.feed(buffer, oracle.pieces(data + trailing, [size])) == lines
        assert buffer.feed(b"\n") == [trailing]

    @pytest.mark.parametrize("case", EVENTS)
    def test_events(self, case, size, trailing):
        data, events = EVENTS[case]
        buffer = EventBuffer(LIMIT)
        assert oracle.feed(buffer, oracle.pieces(data + trailing, [size])) == events
        assert buffer.feed(b"\n\n") == ([event(b"next")] if trailing else [])


@pytest.mark.parametrize(
    ("kind", "chunk"),
    [
        (LineBuffer, b"x" * 10_000),
        (EventBuffer, b"x" * 10_000),
        (EventBuffer, b"data: %b\n" % (b"x" * 900)),
    ],
    ids=["line", "event line", "event data"],
)
def test_a_frame_that_never_ends_takes_bounded_memory(kind, chunk):
    buffer = kind(LIMIT)
    tracemalloc.start()
    try:
        assert not any(buffer.feed(chunk) for _ in range(2000))
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()


words = [b"data", b"data: ", b"id:", b"event:", b"retry:", b":", b" ", b"1", b"\0", BOM, b"y" * 300]
streams = st.lists(st.sampled_from([*words, b"\n", b"\n\n", b"\r", b"\r\n"]), max_size=30)
sizes = st.lists(st.integers(0, 9) | st.integers(0, 700), max_size=4).map(lambda some: [*some, 1])


@settings(max_examples=300)
@given(streams.map(b"".join), sizes, st.sampled_from([1, 8, 300, 600]))
def test_any_stream_in_any_chunks_gives_the_same_frames(data, sizes, limit):
    oracle.check_lines(data, sizes, limit)
    oracle.check_events(data, sizes, limit)
