import pytest

from backstay.documents.durations import parse_duration


def test_units():
    texts = ["45s", "15m", "1.5h", "30d"]
    assert [parse_duration(text) for text in texts] == [45, 900, 5400, 2_592_000]


@pytest.mark.parametrize("text", ["", "30", "0s", "-1d", "1w", "1M", "infd", "1e9d", "99999999d"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|above zero"):
        parse_duration(text)
