"""The protocol against the simulator's 3.4.1, whose TMQ differs most from the one that it was made for."""

from functools import partial

import pytest

from bridge.devstack.simulator.dialects import DIALECTS
from bridge.tdengine.cuts import QuerySource
from tests.mirror.sim import plant, upstream
from tests.mirror.sim.seeds import run_seed

NEWER = DIALECTS["3.4.1"]


@pytest.fixture(autouse=True)
def newer_tdengine(monkeypatch):
    """Tells the fake upstream what the real one learns from the server's version."""
    monkeypatch.setattr(upstream, "QuerySource", partial(QuerySource, is_merged=True))


@pytest.mark.parametrize("seed", range(20))
def test_a_seed_keeps_the_promise(seed, monkeypatch):
    monkeypatch.setattr(plant, "_UnlockedModel", partial(plant._UnlockedModel, dialect=NEWER))

    assert run_seed(seed)["commits"]
