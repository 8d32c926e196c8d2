"""What steady writes cost a reader that has caught up, and how long they wait, on the virtual clock."""

import pytest

from tests.mirror.scenes import assert_exact, keep, running


def write_steadily(world, vgroups, seconds):
    """Gives the transactions a second, and the age of the oldest row that was still waiting at any time."""
    plant, began, ages = world.plant, commits(world, vgroups), [0]

    def write():
        waiting = set(range(len(plant.writes))) - set(world.judge.live)
        if waiting:
            oldest = plant.writes[min(waiting)]
            ages.append(world.scheduler.time() - plant.written_at[oldest.vgroup, oldest.offset])
        for vgroup in vgroups:
            plant.write(vgroup)

    keep(world, write, seconds, period_s=0.05)
    return (commits(world, vgroups) - began) / seconds, max(ages)


def commits(world, vgroups):
    return sum(world.kafka.last(vgroup).checkpoint.sequence for vgroup in vgroups)


@pytest.mark.parametrize("idle", [0, 2])
@pytest.mark.parametrize(
    ("vary", "most_rate", "most_age_s"), [(False, 12.6, 0.6), (True, 18, 1)], ids=["prompt", "erratic"]
)
def test_busy_vgroups_share_the_transactions_of_a_second(make_world, idle, vary, most_rate, most_age_s):
    """Erratic vnodes answer late or in part, so that some rounds take two transactions."""
    world = make_world(vgroups=6 + idle, commits_per_s=12, idle_checkpoint_s=60)
    world.plant.model.vary = vary
    running(world)
    busy = world.vgroups[:6]
    write_steadily(world, busy, 2)

    rate, age_s = write_steadily(world, busy, 10)

    assert 10 <= rate <= most_rate
    assert age_s <= most_age_s
    assert_exact(world)
