"""Steps that the named scenarios share."""

VGROUP = 2
"""The first vgroup of a world, and by default its only one."""


def running(world):
    """Starts a bridge, and lets it mirror a row of each vgroup."""
    process = world.start()
    for vgroup in world.vgroups:
        world.plant.write(vgroup)
    world.catch_up()
    return process


def spring(world, point, action):
    """Runs until some process is at that port call, and `action` has been applied to it."""
    world.traps[point] = action
    world.until(lambda: point not in world.traps, step_s=0.01)


def await_stop(world, cause):
    world.judge.fair_stops.append(cause)
    world.until(lambda: any(s.state == "stopped" and cause in s.reason for s in world.statuses()))


def assert_exact(world):
    world.catch_up()
    assert sorted(world.judge.live) == list(range(len(world.plant.writes)))


def write(world, table):
    tables, world.plant.tables[VGROUP] = world.plant.tables[VGROUP], [table]
    world.plant.write(VGROUP)
    world.plant.tables[VGROUP] = tables


def keep(world, action, seconds, period_s=0.2):
    for _ in range(round(seconds / period_s)):
        action()
        world.run(period_s)


def status(world):
    (mapping,) = world.statuses()
    return mapping


def mirrored(world, table):
    return [serial for serial in world.judge.live if world.plant.writes[serial].table == table]


def written(world, table):
    return [write.serial for write in world.plant.writes if write.table == table]
