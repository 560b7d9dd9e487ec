"""JSON values, and bytes that are nearly JSON."""

from hypothesis import strategies as st

FRAGMENTS = [
    *(b"{", b"}", b"[", b"]", b",", b":", b'"', b"\\", b" ", b"\r", b"\n", b"\0", b"-", b".", b"9"),
    *(b"e9", b"null", b"true", b"NaN", b"-Infinity", b"1e400", b"\\u0000", b"\\u0061", b"\\ud800"),
    *(b"\\uDC00", b"\xff", b"\xc0\xaf", b"\xed\xa0\x80", b"\xef\xbb\xbf", b'"id":1,', b'"a":1,'),
]

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


def damaged(data, random):
    """`data` with up to three stretches dropped, doubled or replaced."""
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        end = start + random.choice((0, 0, 1, 2, 12))
        patch = random.choice((b"", data[start:end] * 2, random.choice(FRAGMENTS)))
        data = data[:start] + patch + data[end:]
    return data


def often_damaged(texts):
    return texts | st.builds(damaged, texts, st.randoms(use_true_random=False))
