"""Upgrades from another release, with nothing lost or repeated, and nothing for the audit to repair.

First this code takes over from a replica of the release that is killed in the middle of a copy. Then two
replicas are replaced one at a time, under writes. An old replica may stop at a checkpoint of this code.
"""

import time
from contextlib import ExitStack
from pathlib import Path

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, release_env
from chaos.kinds import Kind
from chaos.rig import Rig, TrialError, outcome, say, wait_for
from testbed.kafka import Kafka

_TABLES = 1000
_OLD_ROWS_A_TABLE = 100


def upgrade(url: str, release: Path, kinds: list[Kind], seed: int, rows_per_s: int, overlap_s: float) -> bool:
    release_env(release)
    with ExitStack() as stack:
        passed = _during_a_copy(_rig(stack, url, kinds), release, seed, rows_per_s)
    with ExitStack() as stack:
        passed &= _rolling(_rig(stack, url, kinds), release, seed, rows_per_s, overlap_s)
    say(f"{outcome(passed)}: seed {seed}, from {release}")
    return passed


def _rig(stack: ExitStack, url: str, kinds: list[Kind]) -> Rig:
    rig = Rig(stack, url, Kafka(), vgroups=2, tables=_TABLES, kinds=kinds)
    rig.settings["tdengine"]["session_timeout_s"] = 6
    rig.tune(audit={"interval_s": 5, "sweep_period_s": 10})
    return rig


def _during_a_copy(rig: Rig, release: Path, seed: int, rows_per_s: int) -> bool:
    """The writers begin after the kill, since the release's copy would repeat their rows."""
    with Admin(rig.url) as admin:
        for _ in range(_OLD_ROWS_A_TABLE // 10):
            rig.meters.write(admin.execute, 10)
    rig.tune(start="history", history_rows_per_s=2000)
    old = rig.bridge(release=release)
    wait_for(
        lambda: sum(bool(v["backfill"] and v["backfill"]["rows"]) for v in old.vgroups()) == rig.workers,
        "copies",
    )
    old.kill()
    with rig.writing(seed, rows_per_s):
        bridge = rig.bridge()
        rig.settle([bridge])
        wait_for(lambda: not any(vgroup["holes"] for vgroup in bridge.vgroups()), "the copies to end")
    return _judge(rig, [bridge])


def _rolling(rig: Rig, release: Path, seed: int, rows_per_s: int, overlap_s: float) -> bool:
    """As Kubernetes does: a replica is stopped once its successor has run for a while."""
    with rig.writing(seed, rows_per_s):
        leaving, coming = [rig.bridge(release=release), rig.bridge(release=release)], []
        rig.settle(leaving)
        _await_sweeps(rig, leaving)
        while leaving:
            coming.append(rig.bridge())
            time.sleep(overlap_s)
            states = sorted({vgroup["state"] for bridge in leaving for vgroup in bridge.vgroups()})
            say(
                f"{len(leaving)} old beside {len(coming)} new for {overlap_s:g} s. The old ones are: {states}"
            )
            if code := leaving.pop().terminate():
                raise TrialError(f"SIGTERM gave exit code {code}")
        started = time.monotonic()
        rig.settle(coming)
        say(f"Every vgroup runs {time.monotonic() - started:.1f} s after the last old replica has ended")
    return _judge(rig, coming)


def _await_sweeps(rig: Rig, bridges: list[BridgeProcess]) -> None:
    now = time.time()

    def swept() -> int:
        return sum((v["audit"]["swept_at"] or 0) > now for bridge in bridges for v in bridge.vgroups())

    wait_for(lambda: swept() == rig.workers, "a sweep of every vgroup")


def _judge(rig: Rig, bridges: list[BridgeProcess]) -> bool:
    """A repair that the audit should not have made shows as a repeated row."""
    rig.wait_until_quiet(bridges)
    _await_sweeps(rig, bridges)
    return rig.judge()
