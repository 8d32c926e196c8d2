"""Pauses and resumes a mapping, for all replicas and through restarts."""

from dataclasses import replace
from functools import partial

from bridge.mirror.acquire import Lease
from bridge.mirror.checkpoint import Checkpoint, State, Stored
from bridge.mirror.mapping import expiry_advice
from bridge.mirror.status import headroom_s
from bridge.operations.target import Target


def pause(target: Target) -> dict[int, Stored]:
    target.check_usable()
    return target.change("pause", {v: partial(_in_state, target, v, "paused") for v in target.topic.vgroups})


def resume(target: Target) -> dict[int, Stored]:
    """Changes running vgroups too: a worker that could not commit has stopped without recording it."""
    target.check_usable()
    return target.change(
        "resume", {v: partial(_in_state, target, v, "running") for v in target.ledger.latest}
    )


def advice(target: Target, paused: dict[int, Stored], unix_time: float) -> str:
    """How long the pause may last."""
    times = [stored.checkpoint.written_after for stored in paused.values()]
    oldest = None if None in times else min(filter(None, times), default=None)
    left_s = headroom_s(target.topic.wal_retention_s, oldest, unix_time)
    return expiry_advice(target.topic, left_s and max(left_s, 0))


def _in_state(target: Target, vgroup: int, state: State, lease: Lease) -> Checkpoint:
    return replace(target.current(vgroup, lease), state=state, reason=None)
