"""A vgroup leaves a node that then goes, while its consumer group still has that node's address."""

from dataclasses import replace

import pytest

from bridge.errors import UnreachableError
from tests.mirror.scenes import VGROUP, assert_exact, running, spring
from tests.mirror.sim.plant import GROUP, SHARED_TOPIC


def group(world):
    return world.plant.model.groups[SHARED_TOPIC, GROUP]


def unreachable(_):
    raise UnreachableError("Unable to establish connection")


@pytest.mark.parametrize("kind", ["stable", "query"])
def test_a_bridge_finds_a_vgroup_that_moved_while_none_ran(make_world, kind):
    world = make_world(kind=kind, vgroups=2)
    world.kill(running(world))
    world.plant.move(VGROUP)
    running(world)
    assert_exact(world)


def test_running_replicas_follow_a_vgroup_whose_polls_just_go_empty(make_world):
    world = make_world(vgroups=2)
    running(world)
    running(world)
    world.run(10)
    for vgroup in world.vgroups:
        world.plant.write(vgroup)
    world.catch_up()
    world.plant.move(VGROUP)
    world.plant.write(VGROUP)
    assert_exact(world)


def test_an_election_among_nodes_that_answer_keeps_the_subscription(world):
    process = running(world)
    source = process.source
    for leaders in None, (2,):
        world.plant.topic = replace(world.plant.topic, leaders=leaders)
        world.run(10)
    assert process.source is source


def test_a_vgroup_with_no_leader_does_not_hold_up_the_others(make_world):
    world = make_world(vgroups=2)
    running(world)
    world.plant.move(VGROUP)
    world.plant.topic = replace(world.plant.topic, leaders=None)
    world.run(10)
    world.plant.write(VGROUP + 1)
    assert_exact(world)


@pytest.mark.parametrize("outage", ["one vgroup", "the server"])
def test_an_outage_is_no_reason_to_drop_the_group(world, outage):
    running(world)
    before, topic = group(world), world.plant.topic

    def fail(process):
        if outage == "the server":
            world.plant.model.down()
        else:
            world.plant.topic = replace(topic, leaders=None)
        unreachable(process)

    spring(world, "tmq.assignment", fail)
    world.run(3)
    world.plant.model.up()
    world.plant.topic = topic
    world.plant.write(VGROUP)
    assert_exact(world)
    assert group(world) is before
