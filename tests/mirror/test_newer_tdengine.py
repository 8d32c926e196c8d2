"""The protocol against the simulator's 3.4.1, whose TMQ differs most from the one that it was made for."""

from dataclasses import replace
from functools import partial

import pytest

from bridge.devstack.simulator.dialects import DIALECTS
from bridge.mirror.ports import Unprotected
from bridge.tdengine.cuts import QuerySource
from tests.mirror.scenes import VGROUP, running
from tests.mirror.sim import plant, upstream
from tests.mirror.sim.seeds import run_seed

NEWER = DIALECTS["3.4.1"]


@pytest.fixture(autouse=True)
def newer_tdengine(monkeypatch):
    """Tells the fake upstream what the real one learns from the server's version."""
    route_of = upstream.FakeUpstream.route

    def route(self, topic):
        found = route_of(self, topic)
        is_at_risk = isinstance(found, Unprotected) and topic.kind == "stable"
        return replace(found, allows_jumps=False) if is_at_risk else found

    monkeypatch.setattr(upstream.FakeUpstream, "route", route)
    monkeypatch.setattr(upstream, "QuerySource", partial(QuerySource, is_merged=True))


@pytest.mark.parametrize("seed", range(20))
def test_a_seed_keeps_the_promise(seed, monkeypatch):
    # Among the seeds' faults, an unprotected supertable topic can still miss a table: see docs/tmq.md.
    dialect = replace(NEWER, follows_tables_by_reading=False)
    monkeypatch.setattr(plant, "_UnlockedModel", partial(plant._UnlockedModel, dialect=dialect))

    assert run_seed(seed)["commits"]


@pytest.mark.parametrize("jump", ["gap", "command"])
def test_an_unprotected_supertable_topic_shows_a_table_that_was_made_in_a_skipped_range(make_world, jump):
    world = make_world(on_gap="skip", model={"vary": False, "stale": False, "dialect": NEWER})
    process, tables = running(world), world.plant.tables[VGROUP]
    process.deaf_until = world.scheduler.now + 3
    world.run(0.5)
    world.plant.model.execute(f"CREATE TABLE db.{world.plant.add_table()} USING db.meters TAGS (1)")
    world.plant.write_unseen(VGROUP)
    if jump == "gap":
        world.plant.expire(VGROUP)
    else:
        world.command(VGROUP, offset=world.plant.wals[VGROUP].end)
    world.run(5)

    world.plant.write(VGROUP, tables=len(tables))

    world.catch_up()
    assert len(world.judge.live) == 1 + len(tables)
