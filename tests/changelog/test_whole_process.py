"""A consumer that applies a whole process's records as they come has what TDengine stores."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from bridge.tdengine.own_topics import changes_topic, rows_topic
from tests.support.waiting import eventually

KEEP_COPY = Path(__file__).parents[2] / "examples" / "keep_copy.py"


def stop(bridge):
    bridge.signal(signal.SIGTERM)
    eventually(lambda: not bridge.process.running)


def change_everything(plant):
    """Leaves 54 rows of the 120 of `fill`, and 2 others."""
    now = plant.now
    plant.sql(
        f"INSERT INTO m0 VALUES ({now}, 100, 'over')",
        f"INSERT INTO m0 (ts, v) VALUES ({now + 1}, 101)",
        f"DELETE FROM m2 WHERE ts >= {now + 15}",
        f"DELETE FROM m WHERE g = 1 AND ts < {now + 10}",
        f"INSERT INTO m1 VALUES ({now}, 102, 'back')",
        "ALTER TABLE m0 SET TAG g = 7",
        "DROP TABLE m4",
        "DROP TABLE m5",
        f"INSERT INTO m5 USING m TAGS (9) VALUES ({now + 99}, 103, 'remade')",
        f"DELETE FROM m3 WHERE ts >= {now + 17}",
        "CREATE TABLE plain (ts TIMESTAMP, a INT, b INT)",
        f"INSERT INTO plain VALUES ({now}, 1, 2) ({now + 1}, 3, 4)",
    )


def test_every_change_reaches_the_copy_and_verify_agrees(plant):
    plant.fill()
    plant.site.start()
    plant.is_copied(120)
    change_everything(plant)
    plant.is_copied(56)
    plant.sql("ALTER TABLE plain RENAME COLUMN a c", "ALTER STABLE m DROP COLUMN note")
    plant.sql("ALTER STABLE m ADD COLUMN note VARCHAR(16)", "ALTER STABLE m RENAME TAG g feeder")
    plant.is_copied(56)

    report = plant.verify()
    assert (report["result"], report["verified"], report["deleted"]) == ("match", 56, 67)
    partitions = {(record.topic, record.value["tbname"], record.partition) for record in plant.records()}
    assert len(partitions) == 7


@pytest.mark.parametrize("format_", ["json", "connect-json"])
def test_verify_applies_the_deletes_of_the_other_formats(plant, format_):
    plant.mapping["format"] = format_
    plant.fill()
    bridge = plant.site.start()
    eventually(lambda: len(plant.records()) == 120)
    change_everything(plant)
    bridge.reaches("running")
    report = plant.verify()
    assert (report["result"], report["verified"], report["deleted"]) == ("match", 56, 67)


def test_each_table_in_a_topic_of_its_own_with_constant_headers(plant):
    plant.mapping |= {"kafka_topic": f"{plant.site.name}.rows.{{table}}", "headers": {"owner": "grid"}}
    plant.fill()
    requirements = json.loads(plant.command("check", "--requirements", "--json").stdout)
    plant.site.start()
    plant.is_copied(120)
    change_everything(plant)
    plant.is_copied(56)

    records = plant.records()
    assert all(record.topic.endswith(f".rows.{record.value['tbname']}") for record in records)
    assert {record.headers["owner"] for record in records} == {"grid"}
    (listing,) = (topic["name"] for topic in requirements["topics"] if topic["holds"] == "tables")
    listed = {record.key.decode().partition("/")[2]: record.value for record in plant.site.read(listing)}
    assert sorted(table for table in listed if listed[table]) == ["m0", "m1", "m2", "m3", "m5", "plain"]


@pytest.mark.parametrize("has_gap", [False, True])
def test_changes_while_the_bridge_is_down(plant, has_gap):
    plant.fill()
    plant.fill("other", tables=30, rows=2)
    bridge = plant.site.start()
    plant.is_copied(180)
    stop(bridge)
    change_everything(plant)
    plant.sql("DROP STABLE other")
    if has_gap:
        plant.site.tdengine.expire_wal(plant.database)
    plant.site.start().reaches("running")
    plant.is_copied(len(plant.stored()))
    assert not any(table.startswith("other") for table, *_ in plant.copy())
    assert plant.verify()["result"] == "match"


def drop_database(plant, bridge):
    stop(bridge)
    own = (topic(plant.database).name for topic in (rows_topic, changes_topic))
    plant.sql(*(f"DROP TOPIC FORCE {name}" for name in own), f"DROP DATABASE {plant.database}")


def test_a_dropped_database_deletes_each_table(plant):
    plant.fill()
    bridge = plant.site.start()
    plant.is_copied(120)
    drop_database(plant, bridge)

    plant.site.start().reaches("stopped", saying="does not exist")
    assert plant.copy() == {}
    assert sum(record.value["_op"] == "delete" for record in plant.records()) == 6


@pytest.mark.parametrize("way", ["offsets", "remove"])
def test_a_database_that_is_made_again_replaces_the_copy(plant, way):
    plant.fill()
    bridge = plant.site.start()
    plant.is_copied(120)
    drop_database(plant, bridge)
    if way == "remove":
        eventually(lambda: plant.command("remove", "m", "--yes").returncode == 0)
    plant.sql(f"CREATE DATABASE {plant.database} VGROUPS 2 BUFFER 16 WAL_RETENTION_PERIOD 3600")
    plant.sql(f"USE {plant.database}")
    plant.fill(tables=3, rows=5)

    bridge = plant.site.start()
    if way == "offsets":
        bridge.reaches("stopped", saying="no longer exists")
        plant.site.command("offsets", "set", "m", "earliest", "--force", "--yes")
    plant.is_copied(15)


def test_verify_repair_deletes_what_kafka_has_too_much(plant):
    plant.fill()
    bridge = plant.site.start()
    plant.is_copied(120)
    stop(bridge)
    plant.sql(
        f"DELETE FROM m0 WHERE ts < {plant.now + 5}", f"INSERT INTO m1 VALUES ({plant.now + 50}, 1, 'n')"
    )
    plant.sql("ALTER TABLE m2 SET TAG g = 5")
    plant.site.command("offsets", "set", "m", "latest", "--yes")
    plant.site.start().reaches("running")

    before = plant.verify()
    assert (before["extra"], before["missing"], before["different"]) == (5, 1, 20)
    after = plant.verify("--repair")
    assert (after["result"], after["repaired"]) == ("match", {"missing": 1, "different": 20, "extra": 5})
    plant.is_copied(116)


def test_verify_finds_a_delete_of_rows_that_are_stored(plant, kafka):
    plant.mapping["format"] = "json"
    plant.fill()
    plant.site.start().reaches("running")
    eventually(lambda: len(plant.records()) == 120)
    plant.sql(f"DELETE FROM m0 WHERE ts = {plant.now}", f"INSERT INTO m0 VALUES ({plant.now + 99}, 1, 'n')")
    eventually(lambda: len(plant.records()) == 122)
    messages = plant.site.reader.messages(f"{plant.site.name}.rows.m")
    delete = next(message for message in messages if b'"delete"' in message.value())
    wider = delete.value().replace(b'"_until":"20', b'"_until":"29')
    producer = Producer(kafka.admin_properties)
    producer.produce(delete.topic(), wider, delete.key(), delete.partition(), headers=delete.headers())
    assert producer.flush(30) == 0

    assert plant.verify()["missing"] == 20


def test_the_example_keeps_a_copy_without_a_registry(plant, kafka, tmp_path):
    site, file = plant.site, tmp_path / "copy.db"

    def copied():
        schemas, topic = f"tmq-bridge.{site.name}.schemas", f"{site.name}.rows.m"
        subprocess.run([sys.executable, KEEP_COPY, kafka.bootstrap_servers, schemas, file, topic], check=True)
        with closing(sqlite3.connect(file)) as copy:
            select = "tbname, ts, fields ->> 'v', fields ->> 'note', fields ->> 'g'"
            return sorted(copy.execute(f"SELECT {select} FROM rows"))

    plant.fill()
    site.start()
    plant.is_copied(120)
    assert len(copied()) == 120
    change_everything(plant)
    plant.is_copied(56)
    assert copied() == sorted(
        site.tdengine.catalog().rows(f"SELECT tbname, ts, v, note, g FROM {plant.database}.m")
    )
