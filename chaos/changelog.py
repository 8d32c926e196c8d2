"""Keeps copies of a changing plant by both recipes of the changelog, through kills and expired WAL.

PostgreSQL and SQLite must end equal to the stored rows, and a consumer from `earliest` must find no row late.
"""

import heapq
import json
import math
import random
import sqlite3
import statistics
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import javaproperties

from bridge.config.tdengine import TDengineSettings
from bridge.devstack import maven
from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.process import LOOPBACK
from bridge.devstack.reader import Reader, Record
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.mutable_plant import COMPOSITE_KEYS, FAMILIES, WRITERS, MutablePlant
from chaos.rig import NAME, Rig, TrialError, outcome, running, say
from examples import keep_copy
from examples.watermark import Watermark
from readers import connect, jdbc
from readers.postgres import USER, Postgres
from testbed.kafka import Kafka

_EXAMPLES = Path(keep_copy.__file__).parent
_HEARTBEATS = "heartbeats"
_KILL_PERIOD_S = 100
_GAPS = 2
_SWEEP_PERIOD_S = 90
_PATIENCE_S = 420
_NO_COLUMNS = {"tbname", "ts", "_op", "_until", "_unset"}

Rows = dict[tuple[str, str, int, Any], dict[str, Any]]
"""The values that are not NULL, by supertable, table, timestamp and composite key."""


def changelog(url: str, seed: int, minutes: float, history_rows: int) -> bool:
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=3, tables=100, kinds=[Kind.DATABASE])
        rig.write_history(history_rows)
        plant = MutablePlant(url, rig.meters.database)
        rig.tune(
            changelog=True, start="history", on_gap="backfill", audit={"sweep_period_s": _SWEEP_PERIOD_S}
        )
        rig.tune(commit_interval_ms=500, history_rows_per_s=history_rows // 60 + 1)
        for_sink = {"name": "power", "kafka_topic": "power.{stable}", "format": "connect-json"}
        rig.mappings.append(rig.mappings[0] | for_sink | {"timestamp_name": "ts"})
        rig.mappings[0]["heartbeat_topic"] = _HEARTBEATS
        postgres = stack.enter_context(Postgres())
        sink = stack.enter_context(_sink(rig, postgres))
        with ExitStack() as writers:
            for number in range(WRITERS):
                writers.enter_context(running(partial(plant.write, random.Random(f"{seed}/{number}"))))
            bridges = [rig.bridge(), rig.bridge()]
            _disturb(rig, bridges, random.Random(seed), minutes)
        say(f"Seed {seed}, {minutes:g} minutes: {len(plant.acknowledged):,} rows in {dict(plant.done)}")
        copies = {"PostgreSQL": partial(_in_postgres, postgres, sink), "SQLite": partial(_in_sqlite, rig)}
        verdicts = [_becomes_equal(name, rig, plant, read) for name, read in copies.items()]
        verdicts.append(_none_is_late(rig, plant))
        for bridge in bridges:
            say(f"States: { ({name: (m['state'], m['reason']) for name, m in bridge.mappings().items()}) }")
        for name in ("database", "power"):
            rig.command("verify", name, "--strict")
        return all(verdicts)


def _sink(rig: Rig, postgres: Postgres) -> connect.Worker:
    postgres.query((_EXAMPLES / "postgres.sql").read_text(encoding="utf-8"))
    for stable, key in COMPOSITE_KEYS.items():
        postgres.query(f"INSERT INTO composite_keys VALUES ('{stable}', '{key}')")
    settings = javaproperties.loads((_EXAMPLES / "postgres-sink.properties").read_text(encoding="utf-8"))
    address = f"jdbc:postgresql://{LOOPBACK}:{postgres.port}/postgres"
    settings |= {"connection.url": address, "connection.username": USER}
    file = connect.write_properties(rig.folder / "sink.properties", settings)
    return connect.Worker(rig.folder, rig.kafka.bootstrap_servers, [maven.jars(jdbc.SINK)], [file])


def _disturb(rig: Rig, bridges: list[BridgeProcess], chance: random.Random, minutes: float) -> None:
    """The first kill falls into the copy of history."""
    started, kills, gaps = time.monotonic(), 0, 0
    while (share := (time.monotonic() - started) / 60 / minutes) < 1:
        time.sleep(min(chance.uniform(0, 2 * _KILL_PERIOD_S) if kills else 12, 5 * minutes))
        if gaps < _GAPS and share > (gaps + 1) / (_GAPS + 1.5):
            for bridge in bridges:
                bridge.kill()
            rig.expire_wal()
            gaps += 1
            for bridge in bridges:
                bridge.restart()
        else:
            chance.choice(bridges).restart()
            kills += 1
        say(f"{kills} kills, {gaps} times an expired WAL")
    reader = Reader(rig.kafka.admin_properties, name=NAME)
    letters = reader.read(f"tmq-bridge.{NAME}.dead-letters", settled=False)
    if not any(letter.value["kind"] == "gap" for letter in letters):
        raise TrialError("No WAL has expired unread")


def _becomes_equal(name: str, rig: Rig, plant: MutablePlant, read: Callable[[], Rows]) -> bool:
    """A flush can still change stored rows, so they are read anew each time."""
    started = time.monotonic()
    while True:
        stored, copied = _stored(rig), read()
        wrong = [key for key in stored | copied if stored.get(key) != copied.get(key)]
        if not wrong or time.monotonic() - started > _PATIENCE_S:
            break
        say(f"{name}: {len(wrong):,} rows differ so far")
        time.sleep(20)
    unknown = [row for row in copied.values() if "serial" in row and row["serial"] not in plant.acknowledged]
    say(
        f"{outcome(not wrong and not unknown)} {name}: {len(stored):,} stored rows, {len(wrong):,} differ, "
        f"{len(unknown):,} that no writer has logged, after {time.monotonic() - started:.0f} s"
    )
    for key in wrong[:10]:
        say(f"  {key}: stored {stored.get(key)}, copied {copied.get(key)}")
    return not wrong and not unknown


def _stored(rig: Rig) -> Rows:
    rows: Rows = {}
    with closing(open_catalog(TDengineSettings(url=rig.url))) as catalog:
        for family in FAMILIES:
            if description := catalog.describe(rig.meters.database, family):
                names = ["tbname", *(column.name for column in (*description.columns, *description.tags))]
                found = catalog.rows(f"SELECT {', '.join(names)} FROM {rig.meters.database}.{family}")
                rows |= _rows(family, (dict(zip(names, row, strict=True)) for row in found))
    return rows


def _in_postgres(postgres: Postgres, sink: connect.Worker) -> Rows:
    if failures := sink.failures("power-copy"):
        raise TrialError(failures[0])
    rows: Rows = {}
    for family in FAMILIES:
        found = postgres.rows(family)
        for row in found:
            row["ts"] = round(datetime.fromisoformat(row["ts"]).replace(tzinfo=UTC).timestamp() * 1000)
        if len(keyed := _rows(family, found)) < len(found):
            raise TrialError(f"PostgreSQL has a row of {family} twice")
        rows |= keyed
    return rows


def _in_sqlite(rig: Rig) -> Rows:
    file, rows = rig.folder / "copy.db", Rows()
    topics = [f"database.{family}:{COMPOSITE_KEYS.get(family, '')}" for family in FAMILIES]
    keep_copy.main(rig.kafka.bootstrap_servers, f"tmq-bridge.{NAME}.schemas", str(file), *topics)
    with closing(sqlite3.connect(file)) as copy:
        for family in FAMILIES:
            found = copy.execute(
                "SELECT tbname, ts, fields FROM rows WHERE topic = ?", (f"database.{family}",)
            )
            rows |= _rows(family, ({"tbname": t, "ts": ts, **json.loads(fields)} for t, ts, fields in found))
    return rows


def _rows(family: str, found: Iterable[dict[str, Any]]) -> Rows:
    key = COMPOSITE_KEYS.get(family, "")
    return {
        (family, row["tbname"], row["ts"], row.get(key)): {
            name: _comparable(value)
            for name, value in row.items()
            if value is not None and name not in _NO_COLUMNS
        }
        for row in found
    }


def _comparable(value: Any) -> Any:
    """Every fraction that the writers choose fits a FLOAT, which each reader prints in its own way."""
    return struct.unpack("f", struct.pack("f", value))[0] if isinstance(value, float | Decimal) else value


def _none_is_late(rig: Rig, plant: MutablePlant) -> bool:
    """Plays the worst consumer: it has every heartbeat first, and knows each partition's next offset."""
    reader = Reader(rig.kafka.admin_properties, name=NAME)
    watermark = Watermark(lambda topic: topic.startswith("database."))
    for beat in reader.read(_HEARTBEATS, settled=False):
        watermark.heartbeat(beat.value)
    partitions: dict[tuple[str, int], list[Record]] = defaultdict(list)
    for record in reader.stream(*(f"database.{family}" for family in FAMILIES), settled=False):
        partitions[record.topic, record.partition].append(record)
    for place, records in partitions.items():
        watermark.read_to(*place, records[0].offset)
    seen, late, repaired, leads_s = set[int](), 0, 0, list[float]()
    pairs = (zip_longest(records, records[1:]) for records in partitions.values())
    for record, following in heapq.merge(*pairs, key=lambda pair: pair[0].timestamp):
        if (serial := record.value.get("serial")) and serial not in seen and (until := watermark.until()):
            lead_s = plant.acknowledged[serial] - until / 1000
            # The watermark speaks of the rows that TMQ had.
            is_repair = "tmq.repair" in record.headers and lead_s < 0
            late, repaired = late + (lead_s < 0 and not is_repair), repaired + is_repair
            leads_s += [lead_s] * math.isfinite(lead_s)
        seen.add(serial or 0)
        watermark.read_to(record.topic, record.partition, following.offset if following else 2**62)
    passed = not late and len(leads_s) > len(seen) / 2
    say(
        f"{outcome(passed)} from earliest: {late:,} of {len(leads_s):,} rows were late, and {repaired:,} "
        f"came from the audit. A row's median lead was {statistics.median(leads_s or [math.nan]):.1f} s"
    )
    return passed
