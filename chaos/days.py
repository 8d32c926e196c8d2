"""Days of a plant in minutes: floors rise, the journal expires and KEEP removes rows, while TMQ loses blocks.

The bridge takes `--day-s` for the day after which it raises a floor, and the journal keeps three such days.
It is killed once a day. Each row must still arrive once, and no hole may be left.
"""

import os
import threading
import time
from contextlib import ExitStack, closing
from functools import partial

from confluent_kafka import Consumer, TopicPartition

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.reader import Reader
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.logged import APPENDED, Writers
from chaos.losses import await_audits, judge_log
from chaos.rig import NAME, Rig, outcome, running, say
from testbed.kafka import Kafka
from testbed.lossy_adapter import LossyAdapter

_JOURNAL = f"tmq-bridge.{NAME}.audit.{Kind.DATABASE}"
_VGROUPS = 2
_KEEP_DAYS = 30
_KEPT_S = 30


def days(url: str, seed: int, count: int, day_s: int, share: float) -> bool:
    with ExitStack() as stack:
        kafka = Kafka(properties={"log.retention.check.interval.ms": 2000})
        rig = Rig(stack, url, kafka, _VGROUPS, tables=20, kinds=[Kind.DATABASE])
        catalog = stack.enter_context(closing(open_catalog(TDengineSettings(url=url))))
        kafka.create_topic(
            _JOURNAL, _VGROUPS, {"retention.ms": str(3000 * day_s), "segment.ms": str(100 * day_s)}
        )
        rig.execute(
            f"ALTER DATABASE {rig.meters.database} KEEP {_KEEP_DAYS}",
            f"CREATE TABLE {rig.meters.database}.expiring (ts TIMESTAMP, v INT)",
        )
        rig.tune(
            stables={"include": [APPENDED, "expiring"]}, audit={"interval_s": 5, "sweep_period_s": day_s / 2}
        )
        writers, proxy = Writers(rig, seed), stack.enter_context(LossyAdapter(url, share, seed))
        bridge = stack.enter_context(_hastened_bridge(rig, proxy.url, day_s))
        await_audits(rig, [bridge], until=None)
        with writers.running(), running(partial(_write_expiring, rig)):
            for day in range(1, count + 1):
                time.sleep(day_s)
                say(f"Day {day} has ended. The journal's partitions begin at {_journal_starts(rig)}")
                bridge.restart()
        await_audits(rig, [bridge], until=time.time() + 1)
        rig.wait_until_quiet([bridge])

        records = Reader(kafka.admin_properties, name=NAME).read(f"{Kind.DATABASE}.{APPENDED}")
        surplus = sum(vgroup["audit"]["surplus_rows"] for vgroup in bridge.vgroups())
        starts = _journal_starts(rig)
        say(f"{surplus:,} records were called surplus, and the journal's partitions begin at {starts}")
        passed = judge_log(rig, catalog, writers.appended, records) and all(starts) and not surplus
        say(f"{outcome(passed)}: seed {seed}")
        return passed


def _hastened_bridge(rig: Rig, url: str, day_s: int) -> BridgeProcess:
    """No setting shortens the day, so Python's hook for a site's own code does."""
    (rig.folder / "sitecustomize.py").write_text(
        f"from bridge.audit import sweeps\nsweeps.COVER_S = {day_s}\n"
    )
    path = os.pathsep.join(filter(None, [str(rig.folder), os.getenv("PYTHONPATH")]))
    return BridgeProcess(rig.configure(), env={"PYTHONPATH": path, "TMQ_BRIDGE_TDENGINE__URL": url})


def _write_expiring(rig: Rig, stop: threading.Event) -> None:
    with Admin(rig.url) as admin:
        while not stop.wait(1):
            at_ms = int(time.time() - _KEEP_DAYS * 86_400 + _KEPT_S) * 1000
            admin.execute(f"INSERT INTO {rig.meters.database}.expiring VALUES ({at_ms}, 1)")


def _journal_starts(rig: Rig) -> list[int]:
    with closing(Consumer({**rig.kafka.admin_properties, "group.id": "days"})) as consumer:
        return [consumer.get_watermark_offsets(TopicPartition(_JOURNAL, p), 10)[0] for p in range(_VGROUPS)]
