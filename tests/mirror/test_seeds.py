import pytest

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


def test_a_seed_replays_exactly():
    first, other, again = [], [], []
    for seed, trace in (7, first), (8, other), (7, again):
        run_seed(seed, trace)
    assert first == again != other
