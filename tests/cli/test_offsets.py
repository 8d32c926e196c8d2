from collections import Counter

from bridge.cli.opening import open_editor
from bridge.mirror.checkpoint import Checkpoint
from bridge.operations.positions.moves import apply, plan_set
from tests.cli.site import await_state, nowhere
from tests.support.waiting import eventually


def copies(site):
    """How often each vgroup's rows came."""
    counts = Counter((r.value["tbname"], r.value["ts"]) for r in site.reader.read(site.name))
    return {v: {n for (table, _), n in counts.items() if site.vgroup_of[table] == v} for v in site.vgroups}


def test_a_rewind_beside_a_running_bridge_repeats_one_vgroup_once(site):
    first, second = site.vgroups
    site.write(5)
    site.run()
    site.mirrored()

    before = site.positions()
    asked = site("offsets", "set", "m", "earliest", "--vgroup", first, answer="n\n", code=1)
    assert "repeats the rows of" in asked.out
    assert "--yes" in asked.err
    assert site.positions()[first] >= before[first] > 0

    site("offsets", "set", "m", "earliest", "--vgroup", first, answer="y\n")
    site.mirrored(40 + 5 * list(site.vgroup_of.values()).count(first))
    assert copies(site) == {first: {2}, second: {1}}


def test_latest_skips_and_a_number_is_exact_and_a_pause_stays(site):
    first, second = site.vgroups
    site.write(1)
    site("pause", "m")
    between = site.shown()[first]["wal_end"]
    site.write(1)

    skipped = site("offsets", "set", "m", "LATEST", "--yes").out
    assert "skips the rows of" in skipped
    assert "stays paused" in skipped
    site("offsets", "set", "m", between, "--vgroup", first, "--yes")
    shown = site.shown()[first]
    assert (shown["state"], shown["kafka_offset"], shown["redis_offset"]) == ("paused", between, between)

    site.write(1)
    site("resume", "m")
    site.run()
    site.mirrored(8 + list(site.vgroup_of.values()).count(first))
    seen = {(site.vgroup_of[r.value["tbname"]], r.value["ts"] % 1000) for r in site.reader.read(site.name)}
    assert seen == {(first, 1), (first, 2), (second, 2)}


def test_a_skip_that_the_bridge_has_overtaken_repeats_nothing(site):
    site.write(1)
    site.run()
    site.mirrored()
    plan = plan_set(open_editor(site.path, "m"), "latest", (), force=False)
    site.write(1)
    site.mirrored()

    done = apply(plan)
    assert all(done[move.vgroup].checkpoint.offset > move.after for move in plan.moves)
    site.write(1)
    assert site.mirrored().exact


def test_a_move_leaves_an_insert_that_was_taken_in_part_and_says_so(site):
    vgroup = site.vgroups[0]
    editor = open_editor(site.path, "m")
    editor.change("cut", {vgroup: lambda lease: Checkpoint(lease.identity, 2, lease.founders, cut="mark")})

    assert "skips the rest of it" in site("offsets", "set", "m", 2, "--vgroup", vgroup, "--yes").out
    assert open_editor(site.path, "m").stored.checkpoint(vgroup).cut is None


def test_a_position_that_makes_no_sense_is_refused(site):
    first = site.vgroups[0]
    assert "not a position" in site("offsets", "set", "m", "soon", code=2).err
    assert "--vgroup" in site("offsets", "set", "m", "1", code=2).err
    assert "not vgroup 99999" in site("offsets", "set", "m", "1", "--vgroup", 99999, code=2).err
    assert "reaches from 0 to" in site("offsets", "set", "m", 10**9, "--vgroup", first, "-y", code=1).err
    assert "Nothing was changed" in site("offsets", "set", "m", "latest", code=1).err
    assert site.traces() == []


def test_force_starts_a_stopped_bridge_on_a_database_that_was_made_again(site):
    site("offsets", "set", "m", "latest", "--yes")
    old, old_topic = site.vgroups, site.topic
    site.tdengine.execute(
        f"DROP TOPIC FORCE {old_topic}",
        f"DROP DATABASE {site.database}",
        f"CREATE DATABASE {site.database} VGROUPS 2 BUFFER 16",
    )
    site.fill()
    site.tdengine.execute(f"CREATE TOPIC {old_topic} AS STABLE {site.database}.meters")
    site.topic = old_topic
    site.write(2)
    await_state(site.run(), "stopped")

    assert "--force" in site("offsets", "set", "m", "earliest", "--yes", code=1).err
    partial = site("offsets", "set", "m", "earliest", "--force", "--vgroup", site.vgroups[0], "-y", code=1)
    assert f"must also cover vgroup {site.vgroups[1]}" in partial.err
    forced = site("offsets", "set", "m", "earliest", "--force", "--yes")
    assert f"forgets vgroups {old[0]}, {old[1]}" in forced.out
    assert site.mirrored().exact
    assert list(site.shown()) == site.vgroups


def test_a_split_while_no_bridge_ran_stops_it_until_the_new_vgroup_has_a_position(simulated_site):
    site = simulated_site
    bridge = site.run()
    site.write(2)
    site.mirrored()
    site.shown()
    bridge.terminate()
    new = site.tdengine.sim.split(site.database, site.vgroups[0])
    site.write(2)

    bridge.restart()
    await_state(bridge, "stopped")
    assert f"Vgroup {site.vgroups[0]} no longer exists" in bridge.log.read_text()
    site("offsets", "set", "m", "earliest", "--force", "--vgroup", new, "--yes")

    assert site.mirrored().exact


def test_force_takes_a_name_over_from_another_cluster(simulated_site):
    site = simulated_site
    site.write(2)
    site("offsets", "set", "m", "latest", "--yes")
    site.tdengine.sim.cluster_id += 1

    assert "Give each site its own `name`" in site("pause", "m", code=1).err
    assert "Give each site its own `name`" in site("offsets", "import", "--yes", code=1).err
    assert "Give each site its own `name`" in site("status", code=1).out
    assert "takes over" in site("offsets", "set", "m", "earliest", "--force", "--yes").out
    site.run()
    assert site.mirrored().exact


def test_show_creates_nothing_and_tells_what_it_can_without_redis(site):
    assert [(v["offset"], v["wal_begin"]) for v in site.shown().values()] == [(None, 0)] * 2
    assert site.traces() == []

    site("offsets", "set", "m", "latest", "--yes")
    positions = site.positions()
    site.configure(redis={"url": f"redis://{nowhere()}"})
    shown = site("offsets", "show", code=1)
    rows = [line.split() for line in shown.out.splitlines()[2:]]
    assert [row[:5] for row in rows] == [
        ["m", str(v), "running", str(positions[v]), "-"] for v in site.vgroups
    ]
    assert "is unreachable" in shown.err


def test_a_command_drops_the_group_of_one_that_was_killed_and_spares_one_that_runs(site):
    running, killed = (f"{site.name}.m.inspect.{name}" for name in ("running", "killed"))
    site.tdengine.source(site.topic, running)
    site.tdengine.source(site.topic, killed).close()
    eventually(lambda: not site.tdengine.catalog().groups(site.topic)[killed])

    assert all(vgroup["wal_end"] for vgroup in site.shown().values())
    assert site.groups(site.topic) == [running]


def test_a_command_finds_a_vgroup_that_has_moved_since_the_last_one(simulated_site):
    site = simulated_site
    before = site.shown()
    site.tdengine.sim.move(site.database, site.vgroups[0])
    assert all(after["wal_end"] > before[vgroup]["wal_end"] for vgroup, after in site.shown().items())
