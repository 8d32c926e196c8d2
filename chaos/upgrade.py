"""Upgrades from another release and rolls back to it, under writes, with nothing lost or repeated.

First this code resumes from the checkpoints of a killed replica of the release, and the other way round.
Then two replicas are replaced one at a time, in both directions. Old and new replicas are in different
consumer groups, so they fence each other while they run side by side: the trial reports how rows flow then.
No table changes, since the release would lose rows to that by itself.
"""

import time
from contextlib import ExitStack
from pathlib import Path

from bridge.devstack.bridge_process import BridgeProcess, release_env
from chaos.kinds import Kind, runnable
from chaos.rig import Rig, TrialError, outcome, say, wait_for
from testbed.kafka import Kafka

_BACKLOG_S = 3


def upgrade(url: str, release: Path, kinds: list[Kind], seed: int, rows_per_s: int, overlap_s: float) -> bool:
    release_env(release)
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=2, tables=1000, kinds=runnable(kinds, by_release=True))
        rig.settings["tdengine"]["session_timeout_s"] = 6
        with rig.writing(seed, rows_per_s):
            bridge = rig.bridge(release=release)
            rig.settle([bridge])
            bridge = _resume(rig, bridge, None)
            bridges = [_resume(rig, bridge, release), rig.bridge(release=release)]
            rig.settle(bridges)
            bridges = _roll(rig, bridges, None, overlap_s)
            bridges = _roll(rig, bridges, release, overlap_s)
        rig.wait_until_quiet(bridges)
        passed = rig.judge()
        say(f"{outcome(passed)}: seed {seed}, from {release} and back")
        return passed


def _code(release: Path | None) -> str:
    return "the release" if release else "this code"


def _rows(bridge: BridgeProcess) -> float:
    return bridge.metric("tmq_bridge_rows_total")


def _resume(rig: Rig, last: BridgeProcess, release: Path | None) -> BridgeProcess:
    wait_for(lambda: _rows(last), "rows before the kill")
    last.kill()
    time.sleep(_BACKLOG_S)
    started, bridge = time.monotonic(), rig.bridge(release=release)
    rig.settle([bridge])
    say(f"After a kill, {_code(release)} runs every vgroup {time.monotonic() - started:.1f} s from its start")
    return bridge


def _roll(
    rig: Rig, leaving: list[BridgeProcess], release: Path | None, overlap_s: float
) -> list[BridgeProcess]:
    """As Kubernetes does: a replica is stopped once its successor has run for a while."""
    coming: list[BridgeProcess] = []
    while leaving:
        coming.append(rig.bridge(release=release))
        wait_for(coming[-1].vgroups, "the new replica to get vgroups")
        say(f"Rolling to {_code(release)}, {_flow(rig, leaving, coming, overlap_s)}")
        if code := leaving.pop().terminate():
            raise TrialError(f"SIGTERM gave exit code {code}")
    started = time.monotonic()
    rig.settle(coming)
    took_s = time.monotonic() - started
    say(f"Rolled to {_code(release)}: every vgroup runs {took_s:.1f} s after the last stop")
    return coming


def _flow(rig: Rig, leaving: list[BridgeProcess], coming: list[BridgeProcess], watch_s: float) -> str:
    def counts() -> tuple[float, float, float]:
        return sum(map(_rows, leaving)), sum(map(_rows, coming)), rig.meters.written * len(rig.kinds)

    before, offsets, started = counts(), rig.offsets(), time.monotonic()
    moved_at, longest_s = dict.fromkeys(offsets, started), 0.0
    while (now := time.monotonic()) < started + watch_s:
        longest_s = max(longest_s, now - min(moved_at.values()))
        last, offsets = offsets, rig.offsets()
        moved_at |= {key: now for key, offset in offsets.items() if offset != last.get(key)}
        time.sleep(0.1)
    by_leaving, by_coming, due = (after - first for first, after in zip(before, counts(), strict=True))
    states = sorted({vgroup["state"] for bridge in leaving + coming for vgroup in bridge.vgroups()})
    if "stopped" in states:
        raise TrialError(f"A vgroup stopped while both releases ran. See the logs in {rig.folder}")
    return (
        f"{len(leaving)} leaving beside {len(coming)} coming for {watch_s:g} s: they committed "
        f"{by_leaving:,.0f} and {by_coming:,.0f} of {due:,.0f} new records, a vgroup stood still for "
        f"{longest_s:.1f} s at most, and their states were {' and '.join(states)}"
    )
