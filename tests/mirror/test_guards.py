"""Removing every guard takes minutes. So a few are removed here, and the others are only looked up."""

import pytest

from tests.mirror.guards import ROOT, copy_tree, has_failed, load_guards, locate_test, removed, run_tests

GUARDS = {guard["name"]: guard for guard in load_guards()}
# Without any one of these, rows are lost or repeated and nothing says so.
VITAL = [
    "Fence before reading the checkpoint",
    "Acquire again after an unknown outcome",
    "Drop a message that does not end at the position",
    "Hold the position against the WAL's beginning",
    "Resume a query topic at its cut",
]


def test_each_guard_names_one_place_and_a_test():
    for guard in load_guards():
        source = (ROOT / "bridge" / guard["file"]).read_text()
        file, test = locate_test(guard)

        assert source.count(guard["remove"]) == 1, guard["name"]
        assert f"def {test.partition('[')[0]}(" in (ROOT / file).read_text(), guard["name"]


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A copy of the tree, on which the tests pass for as long as their guards are in place."""
    folder = tmp_path_factory.mktemp("guards")
    copy_tree(folder)
    result = run_tests(folder, *(GUARDS[name] for name in VITAL))
    assert result.returncode == 0, result.stdout
    return folder


@pytest.mark.parametrize("name", VITAL)
def test_a_test_fails_without_its_guard(copy, name):
    with removed(copy, GUARDS[name]):
        result = run_tests(copy, GUARDS[name])

    assert has_failed(result), result.stdout
