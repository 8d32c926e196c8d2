"""Copies old rows under writers and kills, then forces a gap and repairs it. `verify` is the judge."""

import random
import shlex
import threading
import time
from contextlib import ExitStack
from functools import partial

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.reader import Reader
from chaos.kinds import Kind
from chaos.rig import NAME, Rig, TrialError, running, say, wait_for
from testbed.kafka import Kafka

_TABLES = 1000


def history(url: str, seed: int, rows: int, kills: int, kind: Kind) -> bool:
    chance = random.Random(seed)
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=_TABLES, kinds=[kind])
        rig.write_history(rows)
        rig.settings["tdengine"]["session_timeout_s"] = 6
        # Slow enough for every kill to land in the copy.
        rig.tune(start="history", on_gap="skip", history_rows_per_s=rows // (kills * 20))
        bridge, started = rig.bridge(), time.monotonic()
        with rig.writing(seed, 1000), running(partial(_overwrite, rig, random.Random(seed), rows // _TABLES)):
            for kill in range(kills):
                wait_for(lambda: bridge.metric("tmq_bridge_history_rows_total"), "a chunk of history")
                time.sleep(chance.uniform(0, 3))
                bridge.restart()
                say(f"Kill {kill + 1}")
            wait_for(lambda: _has_copied(rig, bridge), "the copy to end", 3600)
        say(f"Copied {rows:,} rows in {time.monotonic() - started:.0f} s")
        rig.wait_until_quiet([bridge])
        _check_once(rig)
        _verify(rig, expected=0)
        _force_gap(rig, bridge)
        for line in _verify(rig, expected=1).splitlines():
            if line.strip().startswith("tmq-bridge backfill"):
                rig.command(*shlex.split(line)[1:])
        rig.wait_until_quiet([bridge])
        _verify(rig, expected=0)
        return True


def _overwrite(rig: Rig, chance: random.Random, old_rows: int, stop: threading.Event) -> None:
    with Admin(rig.url) as admin:
        while not stop.wait(0.02):
            table = f"{rig.meters.database}.d{chance.randrange(_TABLES)}"
            at, value = rig.meters.first_ms + chance.randrange(old_rows), chance.randrange(1000)
            whole, partial = f"VALUES ({at}, 1.5, {value}, NULL)", f"(ts, voltage) VALUES ({at}, {value})"
            admin.execute(f"INSERT INTO {table} {chance.choice([whole, partial])}")


def _has_copied(rig: Rig, bridge: BridgeProcess) -> bool:
    time.sleep(0.5)
    return sum(v["state"] == "running" and not v["backfill"] for v in bridge.vgroups()) == rig.workers


def _check_once(rig: Rig) -> None:
    """`verify` lets a copy repeat a row, since a `backfill` may."""
    last: dict[tuple[str, int], tuple[int, bool]] = {}
    repeats = 0
    for record in Reader(rig.kafka.admin_properties, name=NAME).stream(f"{rig.kinds[0]}.meters"):
        row, is_copy = (record.value["tbname"], record.value["ts"]), "tmq.backfill" in record.headers
        values = hash(tuple(record.value.values()))
        if row in last and last[row][0] == values and (is_copy or last[row][1]):
            repeats += 1
        last[row] = values, is_copy
    say(f"The copy has repeated {repeats:,} of {len(last):,} rows")
    if repeats:
        raise TrialError("The copy has sent rows that Kafka had")


def _force_gap(rig: Rig, bridge: BridgeProcess) -> None:
    bridge.terminate()
    with Admin(rig.url) as admin:
        rig.meters.write(admin.execute, 20)
    rig.expire_wal()
    bridge.restart()
    wait_for(lambda: bridge.metric("tmq_bridge_gaps_total") >= rig.workers, "the gaps to be noticed")
    rig.wait_until_quiet([bridge])


def _verify(rig: Rig, expected: int) -> str:
    return rig.command("verify", rig.kinds[0], "--append-only", expected=expected)
