import pytest

from tests.surface.survey import FINDERS, HERE

LINES = (HERE / "frozen.txt").read_text(encoding="utf-8").splitlines()


def frozen():
    sections = {}
    for line in LINES:
        if line.startswith("["):
            section = sections[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            subject, _, names = line.partition(":")
            section.append((subject, set(names.split())))
    return sections


def lost(wanted, found):
    return [
        (subject, sorted(names))
        for subject, names in wanted
        if not any(subject == other and names <= present for other, present in found)
    ]


@pytest.mark.parametrize("section", frozen())
def test_nothing_public_has_gone(section, tmp_path):
    (finder,) = (finder for finder in FINDERS if finder.__name__ == section)
    assert lost(frozen()[section], list(finder(tmp_path))) == []


def test_a_loss_is_noticed_and_an_addition_is_not():
    wanted = [("log", {"--all"})]
    assert not lost(wanted, [("log", {"--all", "--new"}), ("new", set())])
    assert lost(wanted, [("log", {"--new"}), ("scan", {"--all"})])
    assert lost([("log", set())], [])
