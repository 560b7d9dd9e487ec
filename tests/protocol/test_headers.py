from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.protocol import headers
from backstay.protocol.messages import CAPABILITIES_KEY, VERSION_KEY, ProtocolError
from tests.protocol import strategies

META = {VERSION_KEY: "2026-07-28", CAPABILITIES_KEY: {}}
CALL = {"method": "tools/call", "params": {"name": "read", "_meta": META}}
SENT = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "read"}
MIRRORS = {"mcp-param-a": ("outer", "a")}


def marked(name="A", type="string"):
    return {"type": type, "x-mcp-header": name}


def code_of(check, *args):
    try:
        return check(*args)
    except ProtocolError as error:
        return error.code


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("us-west 1", "us-west 1"),
        ("", ""),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("=?base64??=", "=?base64?PT9iYXNlNjQ/Pz0=?="),
    ],
)
def test_only_what_a_header_cannot_carry_is_wrapped(text, value):
    assert headers.encode(text) == value
    assert headers.decode(value) == text


@pytest.mark.parametrize("inner", ["YQ", "Y Q==", "/w==", "é"])
def test_a_malformed_wrapping_has_no_value(inner):
    assert headers.decode(f"=?base64?{inner}?=") is None


@given(st.text() | st.text().map("=?base64?{}?=".format))
def test_any_text_travels_safely_and_comes_back(text):
    value = headers.encode(text)
    assert all(" " <= character <= "~" for character in value)
    assert headers.decode(value.strip()) == text


def test_routing_headers_mirror_the_body():
    assert headers.routing_headers(CALL) == SENT
    assert code_of(headers.check_routing, CALL, SENT) is None
    read = {"method": "resources/read", "params": {"name": "no", "uri": "file:///a"}}
    assert headers.routing_headers(read)["Mcp-Name"] == "file:///a"


@pytest.mark.parametrize("name", SENT)
def test_a_routing_header_that_is_missing_or_differs_is_refused(name):
    without = {key: value for key, value in SENT.items() if key != name}
    for sent in without, {**SENT, name: SENT[name].upper() + "x"}:
        assert code_of(headers.check_routing, CALL, sent) == -32020


@pytest.mark.parametrize("kept", META)
def test_a_modern_request_needs_its_version_and_capabilities(kept):
    request = {**CALL, "params": {"name": "read", "_meta": {kept: META[kept]}}}
    assert code_of(headers.check_routing, request, SENT) == -32602


def test_mirrors_are_found_at_any_depth_but_not_in_data():
    outer = {"properties": {"a": marked()}, "default": marked("B"), "examples": [marked("C")]}
    assert headers.mirrors_of({"properties": {"outer": outer, "x-mcp-header": {}}}) == MIRRORS


@pytest.mark.parametrize(
    "schema",
    [
        marked(),
        {"properties": {"a": marked("")}},
        {"properties": {"a": marked("A\r\nB")}},
        {"properties": {"a": marked(1)}},
        {"properties": {"a": marked(type="number")}},
        {"properties": {"a": marked("A"), "b": marked("a")}},
        {"properties": {"a": {"items": marked()}}},
        {"anyOf": [{"properties": {"a": marked()}}]},
    ],
)
def test_a_forbidden_use_of_a_mirror_spoils_the_schema(schema):
    assert headers.mirrors_of(schema) is None


@pytest.mark.parametrize(
    ("value", "sent", "agrees"),
    [
        ("x", "x", True),
        ("x", "=?base64?eA==?=", True),
        ("x", "X", False),
        ("x", None, False),
        ("42", "42.0", False),
        (42, "42.0", True),
        (Decimal("42.0"), "42", True),
        (42, "4_2", False),
        (42, "43", False),
        (True, "true", True),
        (True, "1", False),
        (None, None, True),
        (None, "", False),
        (None, "=?base64?!?=", False),
    ],
)
def test_a_param_header_must_agree_with_its_argument(value, sent, agrees):
    given = {} if sent is None else {"mcp-param-a": sent}
    code = code_of(headers.check_params, MIRRORS, {"outer": {"a": value}}, given)
    assert code == (None if agrees else -32020)


@given(strategies.values | strategies.values.map(lambda value: {"a": value}))
def test_the_param_headers_that_we_write_pass_our_own_check(outer):
    written = headers.param_headers(MIRRORS, {"outer": outer})
    assert code_of(headers.check_params, MIRRORS, {"outer": outer}, written) is None
