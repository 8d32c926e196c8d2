"""Overwrites, partial inserts, deletes and late rows, with no loss. The audit must send nothing.

The audit has its default settings, except that it sweeps often enough for the trial to have several sweeps.
"""

import random
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import count
from threading import Event

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.reader import Reader
from chaos.kinds import Kind
from chaos.rig import NAME, Rig, outcome, running, say, wait_for
from testbed.kafka import Kafka

_WRITERS = 2
_TABLES = 40
_PERIOD_S = 0.25
_SWEEPS = 6
# How far back a row may lie: within a pass's minutes, beyond them, and days ago.
_AGES_S = 0, 0, 100, 500, 3000, 300_000

Written = Counter[tuple[str, str, int, int]]
"""Supertable, table, timestamp, and a number that no other insert has."""


def rewrites(url: str, seed: int, minutes: float, kinds: list[Kind]) -> bool:
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=2, tables=_TABLES, kinds=kinds)
        rig.execute(
            f"CREATE STABLE {rig.meters.database}.pairs "
            "(ts TIMESTAMP, k VARCHAR(8) PRIMARY KEY, voltage INT, note NCHAR(16)) TAGS (feeder INT)"
        )
        rig.tune(audit={"sweep_period_s": minutes * 60 / _SWEEPS}, commit_interval_ms=1000)
        bridge, logs, deletes = rig.bridge(), [Written() for _ in range(_WRITERS)], list[str]()
        rig.wait_until_quiet([bridge])
        with ExitStack() as writers:
            for number, log in enumerate(logs):
                chance = random.Random(f"{seed}/{number}")
                writers.enter_context(running(partial(_write, rig, number, chance, log, deletes)))
            for _ in range(_SWEEPS):
                time.sleep(minutes * 60 / _SWEEPS)
                say(f"{sum(log.total() for log in logs):,} rows, {len(deletes):,} deletes; {_found(bridge)}")
        ended = time.time()
        wait_for(partial(_has_passed, rig, bridge, ended), "a last pass", 600)
        written, found = sum(logs, Written()), _found(bridge)
        keys = len({row[:3] for row in written})
        say(f"Seed {seed}, {minutes:g} minutes: {written.total():,} rows for {keys:,} timestamps; {found}")
        failed = [kind for kind in rig.kinds if not _judge(rig, kind, written)]
        return not failed and not any(found.values())


def _write(
    rig: Rig, writer: int, chance: random.Random, log: Written, deletes: list[str], stop: Event
) -> None:
    """The writers share their tables, and whole seconds as timestamps make them meet often."""
    database, serials = rig.meters.database, count(writer, _WRITERS)
    with Admin(rig.url) as admin:
        while not stop.wait(_PERIOD_S):
            stable, number = chance.choice(["meters", "pairs"]), chance.randrange(_TABLES)
            table = rig.meters.name(number) if stable == "meters" else f"p{number}"
            first = (int(time.time()) - chance.choice(_AGES_S) - chance.randrange(30)) * 1000
            # Rows are merged with older versions of themselves when they go to disk.
            if chance.random() < 0.001:
                admin.execute(f"FLUSH DATABASE {database}")
            if chance.random() < 0.05:
                target = table if stable == "meters" and chance.random() < 0.8 else stable
                admin.execute(f"DELETE FROM {database}.{target} WHERE ts >= {first} AND ts < {first + 5000}")
                deletes.append(target)
                continue
            rows = [(first + 1000 * n, next(serials)) for n in range(chance.randint(1, 8))]
            if stable == "meters":
                other = chance.choice(["current", "phase"])
                values = " ".join(f"({at}, {serial}, {chance.random()})" for at, serial in rows)
                admin.execute(f"INSERT INTO {database}.{table} (ts, voltage, {other}) VALUES {values}")
            else:
                values = " ".join(f"({at}, '{chance.choice('ab')}', {n}, '第{n}')" for at, n in rows)
                admin.execute(
                    f"INSERT INTO {database}.{table} USING {database}.pairs TAGS (1) VALUES {values}"
                )
            log.update((stable, table, *row) for row in rows)


def _found(bridge: BridgeProcess) -> dict[str, int]:
    audits = [vgroup["audit"] for vgroup in bridge.vgroups()]
    return {name: sum(a[name] for a in audits) for name in ("missing_rows", "different_rows", "surplus_rows")}


def _has_passed(rig: Rig, bridge: BridgeProcess, since: float) -> bool:
    time.sleep(1)
    audits = [vgroup["audit"] for vgroup in bridge.vgroups()]
    return sum((audit["audited_until"] or 0) > since for audit in audits) == rig.workers


def _judge(rig: Rig, kind: Kind, written: Written) -> bool:
    stables = ("meters", "pairs") if kind.whole_database else ("meters",)
    owed = Written(row for row in written if row[0] in stables)
    mirrored, repairs = Written(), 0
    for record in Reader(rig.kafka.admin_properties, name=NAME).stream(*(f"{kind}.{s}" for s in stables)):
        value = record.value
        mirrored[record.topic.rpartition(".")[2], value["tbname"], value["ts"], value["voltage"]] += 1
        repairs += "tmq.repair" in record.headers
    passed = mirrored == owed and not repairs
    say(
        f"{outcome(passed)} {kind}: {owed.total():,} written, {(owed - mirrored).total():,} lost, "
        f"{(mirrored - owed).total():,} repeated, {repairs:,} repairs"
    )
    return passed
