import re


def test_the_example_in_the_docs_passes(pytestconfig, backstay, recording_server):
    page = (pytestconfig.rootpath / "docs" / "contributing.md").read_text(encoding="utf-8")
    example = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    example["test_a_denied_call_never_reaches_the_server"](backstay, recording_server)


def test_the_default_store_is_not_the_users_own(backstay, own_home):
    del backstay.env["BACKSTAY_STORE"]
    backstay("log")
    assert list(own_home.rglob("*.db"))
