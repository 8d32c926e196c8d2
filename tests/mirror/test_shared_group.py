"""One replica cannot reach a node, which looks like a consumer group with an old address."""

from bridge.errors import UnreachableError
from tests.mirror.scenes import VGROUP, await_stop, running
from tests.mirror.sim.plant import GROUP, SHARED_TOPIC


def test_a_replica_that_cannot_reach_a_node_drops_the_group_ever_more_rarely(world):
    def unreachable(_):
        raise UnreachableError("Unable to establish connection")

    running(world)
    for _ in range(6000):
        world.traps["tmq.assignment"] = unreachable
        world.run(0.1)
    assert 3 <= sum("DROP CONSUMER GROUP" in sql for sql in world.plant.model.statements) <= 8


def test_another_programs_offsets_are_looked_for_before_the_group_is_dropped(make_world):
    world = make_world(vgroups=2)
    world.plant.model.commit(SHARED_TOPIC, GROUP, VGROUP + 1, 1)
    world.plant.move(VGROUP)
    world.start()
    await_stop(world, "another program uses it")
    assert world.plant.model.groups[SHARED_TOPIC, GROUP].committed == {VGROUP + 1: 1}
