"""From an insert to a read_committed consumer, and what a bridge costs while nothing is written."""

import statistics
import threading
import time
from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from bench.measure import cpu_ns_by_owner, cpu_s, memory_mb, print_row
from bench.shapes import FIRST_MS, FLEET, Shape
from bench.stage import PARTITIONS, Database, Stage, WrongOutputError, await_running
from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess

_SMALL = Shape("trickle", 0, 1000, FLEET.columns, 1)
_SECONDS = 20


def latency(stage: Stage) -> None:
    for transport, url in stage.urls.items():
        with (
            stage.database(_SMALL, 8, filled=False) as database,
            stage.topic() as topic,
            BridgeProcess(stage.config(database, topic, url)) as bridge,
        ):
            await_running([bridge], database.vgroups)
            # The first rows pay for the schema and the tags.
            delays_ms(stage, database, topic, 0, _SMALL.tables, 1, 1)
            for name, first, rows, period_s in (
                ("1,000 rows a second", 1, 10, 0.01),
                ("a lone row", 10**6, 1, 1.03),
            ):
                before_s = cpu_s(bridge.process.pid)
                delays = delays_ms(stage, database, topic, first, rows, period_s, round(_SECONDS / period_s))
                load = (cpu_s(bridge.process.pid) - before_s) / _SECONDS
                middle = statistics.median(delays)
                figure = f"median {middle:.0f} ms, p99 {p99(delays):.0f} ms, {load:.0%} of a core"
                print_row([f"Latency, {name}, 8 vgroups, {transport}", figure])


def idle(stage: Stage) -> None:
    with stage.database(_SMALL, 32, filled=False) as database:
        for transport, url in stage.urls.items():
            with stage.topic() as topic, BridgeProcess(stage.config(database, topic, url)) as bridge:
                await_running([bridge], database.vgroups)
                # Past the one checkpoint that follows the subscription's own WAL entries.
                time.sleep(65)
                commits, before_s = bridge.metric("tmq_bridge_commits_total"), cpu_s(bridge.process.pid)
                owners = cpu_ns_by_owner(bridge.process.pid)
                time.sleep(65)
                load = (cpu_s(bridge.process.pid) - before_s) / 65
                owners = cpu_ns_by_owner(bridge.process.pid) - owners
                parts = ", ".join(f"{owner} {ns / 65e9:.1%}" for owner, ns in sorted(owners.items()))
                commits = bridge.metric("tmq_bridge_commits_total") - commits
                size = memory_mb(bridge.process.pid)
                figure = f"{load:.1%} of a core ({parts}), {commits:.0f} transactions in 65 s, {size:.0f} MB"
                print_row([f"Idle, 32 vgroups, {transport}", figure])


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


def delays_ms(
    stage: Stage, database: Database, topic: str, first: int | None, rows: int, period_s: float, inserts: int
) -> list[float]:
    """Makes fleet inserts of `rows` each, and returns how long each row took to reach a consumer.

    `first` is the number of the first insert's rows. With None, rows have the present as their timestamp.
    """
    shape = database.shape
    # A table's records keep their order, so a key's n-th record belongs to its n-th insert.
    sent: dict[bytes | None, list[float]] = {f"d{table}".encode(): [] for table in range(shape.tables)}

    def write() -> None:
        with Admin(stage.url) as admin:
            started = time.monotonic()
            for insert in range(inserts):
                time.sleep(max(started + insert * period_s - time.monotonic(), 0))
                tables = [(insert * rows + i) % shape.tables for i in range(rows)]
                at = time.time_ns() // 10**6 - FIRST_MS if first is None else first + insert
                number = range(at, at + 1)
                sql = "INSERT INTO " + " ".join(shape.clause(database.name, t, number) for t in tables)
                for table in tables:
                    sent[f"d{table}".encode()].append(time.monotonic())
                admin.execute(sql)

    settings = stage.kafka.admin_properties | {"group.id": topic, "isolation.level": "read_committed"}
    delays = []
    with closing(Consumer(settings)) as consumer:
        ends = [consumer.get_watermark_offsets(TopicPartition(topic, p))[1] for p in range(PARTITIONS)]
        consumer.assign([TopicPartition(topic, partition, end) for partition, end in enumerate(ends)])
        consumer.poll(1)
        writer = threading.Thread(target=write)
        writer.start()
        for _ in range(inserts * rows):
            if (message := consumer.poll(30)) is None:
                raise WrongOutputError("A row did not arrive")
            delays.append((time.monotonic() - sent[message.key()].pop(0)) * 1000)
        writer.join()
    return delays
