from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.policy.patterns import Globs
from tests.policy.helpers import HEADING, load

POLICY = load(HEADING + "resources: ['file:///docs/*']\nprompts: [help_*]")


@given(st.text("ab*", max_size=6), st.text("ab", max_size=6))
def test_globs_agree_with_fnmatch(pattern, text):
    assert Globs([pattern]).match(text) == fnmatchcase(text, pattern)


def test_patterns_choose():
    assert POLICY.allows_resource("file:///docs/.a/b..c%20d.md")
    assert not POLICY.allows_resource("file:///etc/docs/a")
    assert POLICY.allows_resource("file:///docs/{name}")
    assert not POLICY.allows_resource("file:///{path}")
    assert POLICY.allows_prompt("help_me") and not POLICY.allows_prompt("other")


@pytest.mark.parametrize(
    "tail",
    ["../x", "a/..", "./x", "%2e%2E/x", "%252e%252e%252fx", "a\\..\\x", ".\t./x", "%00", "..?a"],
)
def test_a_uri_cannot_leave_its_pattern(tail):
    assert not POLICY.allows_resource("file:///docs/" + tail)


@pytest.mark.parametrize(
    ("text", "allowed", "restricts"),
    [
        ("default: deny", False, False),
        ("default: allow", True, False),
        ("default: deny\nresources: allow\nprompts: allow", True, False),
        ("default: allow\nresources: deny\nprompts: []", False, True),
    ],
)
def test_defaults(text, allowed, restricts):
    policy = load("version: 1\n" + text)
    assert policy.allows_resource("a:b") == policy.allows_prompt("p") == allowed
    assert policy.restricts_resources == restricts


def test_server_requests():
    assert load(HEADING).server_requests == {"sampling", "elicitation", "roots"}
    assert load(HEADING + "server_requests: deny").server_requests == set()
    assert load(HEADING + "server_requests: [Roots]").server_requests == {"roots"}
