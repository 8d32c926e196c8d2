import pytest

from tests.mirror.sim.changelog import run_changelog_seed
from tests.mirror.sim.faults import KINDS
from tests.mirror.sim.seeds import run_seed


def test_the_quick_seeds_keep_the_promise_through_every_kind_of_fault():
    seen = set()
    for seed in range(200):
        try:
            seen |= run_seed(seed).keys()
        except AssertionError as error:
            pytest.fail(f"{error}\nReplay it: python -m tests.mirror.sim --replay {seed}")
    assert seen >= {*KINDS, "rows", "repaired_rows", "gaps", "stops", "stale_messages", "claims"}


def test_the_quick_seeds_keep_a_changelogs_copy_exact():
    seen = set()
    for seed in range(60):
        try:
            seen |= run_changelog_seed(seed).keys()
        except AssertionError as error:
            pytest.fail(f"{error}\nReplay it: python -m tests.mirror.sim --changelog --replay {seed}")
    assert seen >= {"comparisons", "gaps", "live deletes", "copy deletes", "surplus deletes", "new tags"}


def test_a_seed_replays_exactly():
    first, other, again = [], [], []
    for seed, trace in (7, first), (8, other), (7, again):
        run_seed(seed, trace)
    assert first == again != other
