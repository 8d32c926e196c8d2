"""One seed's run: a setting, a storm of writes and faults, and the calm in which the bridge must catch up."""

import math
import random
from collections import Counter
from functools import partial

from bridge.mirror.holes import of_cause
from tests.mirror.sim.faults import KINDS, TABLE_CHANGES, Faults
from tests.mirror.sim.plant import TOPICS
from tests.mirror.sim.world import World

_STORM_S = 5
_LONGEST_FAULT_S = 3


def run_seed(seed, trace=None):
    """Raises `AssertionError` if the promise is broken, and else counts what happened."""
    with World(seed, trace=trace, **_setting(random.Random(-seed - 1), trace)) as world:
        tally = storm(world)
        _calm(world)
    _judge_heartbeats(world.plant)
    judge = world.judge
    return tally + Counter(
        claims=len(world.plant.claims),
        rows=len(judge.live),
        commits=judge.commits,
        gaps=len(judge.gaps),
        given_up_rows=len(judge.lost),
        repaired_rows=len(judge.repaired),
        stops=len(judge.stops),
        stale_messages=world.plant.model.stale_served,
    )


def _judge_heartbeats(plant):
    """The judge has held each commit to its offset, so a heartbeat is true if its offset is late enough."""
    for beat in plant.claims:
        for (vgroup, offset), time in plant.written_at.items():
            is_claimed = vgroup == beat.vgroup and time < beat.complete_until
            assert not is_claimed or offset < beat.offset, f"{beat} lacks the write at {offset}"


def _setting(chance, trace):
    pick = chance.choice
    setting = {
        "kind": pick(list(TOPICS)),
        "vgroups": pick((1, 1, 2, 2, 3)),
        "avro": chance.random() < 0.1,
        "audit": chance.random() < 0.4,
        "model": {
            "max_rows": pick((1, 3, 4096)),
            "stale": pick((None, None, True, False)),
            "new_group_s": pick((0, 0.4, 2)),
            "races": 0.5,
        },
        "start": pick(("earliest", "earliest", "latest", "history")),
        "on_gap": pick(("stop", "skip", "backfill")),
        "gap_window_s": pick((None, 0)),
        "commit_interval_s": pick((0, 0.1, 0.5)),
        "commit_bytes": pick((100, 1 << 20)),
        "queue_bytes": pick((500, 1 << 20)),
        "heartbeat_s": pick((None, 1)),
        "commits_per_s": pick((math.inf, math.inf, 4)),
    }
    if trace is not None:
        trace.append(str(setting))
    return setting


def storm(world, possible=KINDS):
    chance, scheduler, faults = world.chance, world.scheduler, Faults(world)
    # A few kinds a seed, so that each meets the others, and itself, often.
    kinds = chance.sample([kind for kind in possible if kind not in TABLE_CHANGES], chance.randint(2, 6))
    kinds += chance.sample(TABLE_CHANGES, chance.randint(1, 3))
    if "lose_checkpoints" in kinds and "flush_redis" in kinds:
        kinds.remove("flush_redis")
    chosen = chance.choices(kinds, k=chance.randint(4, 12))

    def inject(kind):
        scheduler.note("fault", kind)
        getattr(faults, kind)()

    for _ in range(3):
        write(world)
    for _ in range(chance.choice((1, 1, 2, 2, 3))):
        scheduler.later(chance.random(), world.start)
    for _ in range(chance.randint(5, 25)):
        scheduler.later(chance.random() * (_STORM_S + 1), partial(write, world))
    for kind in chosen:
        scheduler.later(chance.random() * _STORM_S, partial(inject, kind))
    world.run(_STORM_S + 1)
    world.traps.clear()
    world.kafka.unanswered.clear()
    world.redis.delays.clear()
    world.run(_LONGEST_FAULT_S - 1)
    return Counter(chosen)


def write(world):
    chance, plant = world.chance, world.plant
    vgroup, roll = chance.choice(world.vgroups), chance.random()
    if not plant.model.running:
        return
    if roll < 0.3:
        plant.write_unseen(vgroup)
    elif roll < 0.45 and plant.writes and world.policy.gap_window_s is None:
        over = chance.choice(plant.writes)
        plant.write(over.vgroup, over=over)
    else:
        plant.write(vgroup, chance.randint(1, 2), tables=chance.randint(1, 2))


def _calm(world):
    plant = world.plant
    for vgroup in world.vgroups:
        if world.chance.random() < 0.5:
            write(world)
        plant.write_unseen(vgroup)
    # Replicas on a query topic take turns at seeing the WAL, so their idle positions have no deadline.
    takes_turns = plant.topic.kind == "query" and len(world.mirrors) > 1
    ends = plant.row_ends() if takes_turns else {vgroup: wal.end for vgroup, wal in plant.wals.items()}

    def has_settled():
        if any(not thread.dead and thread.process.alive for thread in world.commands):
            return False
        has_holes = any(checkpoint.holes for checkpoint in world.judge.checkpoints.values())
        if not (operate(world) or has_holes or world.judge.awaits_audit) and world.has_reached(ends):
            return all(mirror.done for mirror in world.leaving.values())
        if plant.topic.kind == "query":
            # Only a WAL that grows shows that a query topic's request is held.
            for wal in plant.wals.values():
                wal.append()
        return False

    # The audit leaves a timestamp alone for up to 75 s.
    world.until(has_settled, step_s=0.5, limit_s=150 if world.judge.awaits_audit else 60)
    world.judge.conclude()
    world.run(0)


def operate(world):
    """Does what a stop's message, or a pause, asks of a person. Nothing else gets help."""
    before = len(world.commands)
    stopped = [v for status in world.statuses() for v in status.vgroups if v.state == "stopped"]
    lacking = {status.vgroup for status in stopped if "topic lacks" in status.reason}
    for vgroup in world.vgroups:
        stored, begin = world.kafka.last(vgroup), world.plant.wals[vgroup].begin
        checkpoint = stored and stored.checkpoint
        if vgroup in lacking or (world.judge.uncertain and not stored):
            world.command(vgroup, force=True)
        elif checkpoint and checkpoint.state == "paused":
            world.command(vgroup, force=world.judge.uncertain, state="running")
        elif (
            checkpoint and checkpoint.state == "stopped" and checkpoint.offset - bool(checkpoint.cut) < begin
        ):
            world.command(
                vgroup, force=world.judge.uncertain, state="running", offset=max(begin, checkpoint.offset)
            )
        elif checkpoint and _needs_backfill(world, checkpoint.holes):
            world.backfill(vgroup)
    return len(world.commands) > before


def _needs_backfill(world, holes):
    """The audit closes the holes of changing tags. With no audit, they wait for a person too."""
    causes = ("unverified",) if world.journal else ("unverified", "tags")
    # The command is refused during another copy, so a person waits for that to end.
    return of_cause(holes, *causes) and not of_cause(holes, "backfill", "history")
