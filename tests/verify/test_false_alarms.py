"""What differs between the two sides without a fault, and the faults that must still show beside it."""

import time

import pytest
from confluent_kafka import TopicPartition

from tests.verify.mirror import METERS, T0, finding

FUTURE = int(time.time() * 1000) + 86_400_000 - T0


@pytest.mark.parametrize("on_partial", ["keep", "fill"])
def test_overwrites_and_partial_inserts_add_up_to_the_stored_row(mirror, on_partial):
    mirror.meters(on_partial=on_partial)
    mirror.write(range(3))
    mirror.write([0], value="NULL, 'again'")
    mirror.execute(
        f"INSERT INTO d1 (ts, v) VALUES ({T0 + 1}, 11) ({T0 + 5}, 5) ({T0 + 6}, 6)",
        f"INSERT INTO d1 (ts, s) VALUES ({T0 + 5}, 'later')",
    )
    mirror.carry(8)

    assert mirror.shows(verified=5)["result"] == "match"


def test_without_events_deletes_and_changed_tags_are_not_judged(mirror):
    mirror.meters()
    for table in ("d1", "retagged", "dropped"):
        mirror.write(range(3), table)
    mirror.carry(9)
    mirror.execute(
        f"DELETE FROM d1 WHERE ts < {T0 + 2}",
        f"INSERT INTO d1 (ts, v) VALUES ({T0}, 7)",
        "ALTER TABLE retagged SET TAG g = 2",
        "DROP TABLE dropped",
    )
    mirror.carry(1)

    report = mirror.shows(verified=1, maybe_deleted=5, tags_differ=3)

    assert report["result"] == "partial"
    assert "--append-only" in report["notes"][0]


@pytest.mark.parametrize("format", ["avro", "json"])
def test_events_explain_deletes_and_changed_tags_and_nothing_else(mirror, name, format):
    mirror.meters("DATABASE {database}", with_meta=True, meta_topic=f"{name}.events", format=format)
    mirror.execute(
        METERS.replace(" m ", " gone "), f"INSERT INTO g1 USING gone TAGS (1) VALUES ({T0}, 1, 'a')"
    )
    for table in ("d1", "retagged", "dropped"):
        mirror.write(range(4), table)
    mirror.carry(13)
    mirror.execute(
        f"DELETE FROM d1 WHERE ts < {T0 + 3}",
        "ALTER TABLE retagged SET TAG g = 2",
        "DROP TABLE dropped",
        "DROP STABLE gone",
        f"INSERT INTO d1 (ts, v) VALUES ({T0}, 7) ({T0 + 1}, 8)",
    )
    mirror.write([0], "d2")
    mirror.carry(3)
    # These events never reach Kafka.
    mirror.execute(f"DELETE FROM d1 WHERE ts = {T0 + 1}", "ALTER TABLE d2 SET TAG g = 2")

    mirror.shows(verified=2, deleted=6, tags_differ=4, extra=1, different=1)


def test_a_delete_by_tag_excuses_no_row_of_another_table(mirror, name):
    mirror.meters("DATABASE {database}", with_meta=True, meta_topic=f"{name}.events")
    mirror.execute("CREATE TABLE south USING m TAGS (2)")
    for table in ("north", "south"):
        mirror.write(range(3), table)
    mirror.carry(6)
    mirror.execute("DELETE FROM m WHERE g = 2")
    mirror.write([9], "north")
    mirror.carry(1)
    # This event never reaches Kafka.
    mirror.execute(f"DELETE FROM north WHERE ts = {T0}")

    mirror.shows(verified=3, deleted=3, extra=1)


@pytest.mark.parametrize("format", ["avro", "json"])
def test_schema_changes(mirror, format):
    mirror.meters("DATABASE {database}", kafka_topic="{name}.{stable}", format=format)
    mirror.execute("CREATE TABLE p (ts TIMESTAMP, a INT, b INT)", f"INSERT INTO p VALUES ({T0}, 1, 2)")
    mirror.write([1], value="NULL, 'old type'")
    mirror.write([2])
    mirror.carry(3)
    mirror.execute(
        "ALTER TABLE p RENAME COLUMN a c",
        "ALTER STABLE m DROP COLUMN s",
        "ALTER STABLE m ADD COLUMN s BIGINT",
        "ALTER STABLE m DROP COLUMN v",
        "ALTER STABLE m ADD COLUMN v INT",
        "ALTER STABLE m ADD TAG added INT",
        f"INSERT INTO d1 VALUES ({T0 + 3}, 3, 3) ({T0 + 4}, 4, 4)",
    )
    mirror.carry(2)
    mirror.execute(f"INSERT INTO d1 VALUES ({T0 + 4}, 5, 4)")

    mirror.shows("--append-only", verified=2, schema_changed=2, different=1)


@pytest.mark.dialect(renames_stable_columns=True)
def test_a_supertables_renamed_column_and_a_normal_tables_tags(mirror):
    mirror.meters("DATABASE {database}", kafka_topic="{name}.{table}")
    mirror.execute("CREATE TABLE p (ts TIMESTAMP, a INT) TAGS (g INT = 7)", f"INSERT INTO p VALUES ({T0}, 1)")
    mirror.write([1])
    mirror.carry(2)
    mirror.execute("ALTER STABLE m RENAME COLUMN v w")
    mirror.write([2])
    mirror.carry(1)

    mirror.shows("--append-only", verified=2, schema_changed=1)


def test_a_dead_letter_excuses_its_row_alone(mirror):
    mirror.tdengine.database()
    mirror.execute("CREATE STABLE m (ts TIMESTAMP, k INT COMPOSITE KEY, s VARCHAR(8)) TAGS (g INT)")
    mirror.map("STABLE m", on_bad_row="dead_letter", charset="ascii")
    mirror.execute(f"INSERT INTO d1 USING m TAGS (1) VALUES ({T0}, 1, 'plain') ({T0}, 2, 'é')")
    mirror.carry(2)
    mirror.execute(f"INSERT INTO d1 VALUES ({T0}, 3, 'unsent')")

    report = mirror.shows(verified=1, dead_letter=1, missing=1)

    assert finding(report, "dead_letter")["examples"][0]["key"] == 2


def test_records_of_other_sites_and_producers_are_passed_over(mirror):
    mirror.meters(fields={"site": "here"})
    mirror.write([1])
    (own,) = mirror.carry(1)
    other = own.value.replace(b"s1", b"xx")
    mirror.send(
        [
            own._replace(value=other, headers=[("tmq.source", b"other/topic/2/0-9")]),
            own._replace(value=other.replace(b"here", b"away"), headers=[]),
            own._replace(value=b"no record", headers=[]),
        ]
    )

    assert mirror.shows(verified=1)["foreign_records"] == 3


def test_rows_past_either_retention_are_not_judged_and_newer_ones_are(mirror, kafka):
    mirror.tdengine.database(keep="36500d")
    mirror.execute(METERS)
    mirror.map("STABLE m", format="json")
    mirror.write([1, 2, 3])
    records = mirror.carry(3)
    mirror.write([FUTURE], value="0, NULL")
    mirror.send([records[0]._replace(value=records[0].value.replace(b"2023-", b"1823-"))])
    admin = kafka.admin()
    for done in admin.delete_records([TopicPartition(mirror.kafka_topic, 0, 2)]).values():
        done.result()

    mirror.shows("--append-only", verified=1, past_retention=2, past_keep=1, missing=1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"start": "latest"}, {"before_start": 1, "missing": 1, "verified": 1}),
        ({"topic": {"allow_compaction": True}}, {"compacted": 2, "verified": 1}),
    ],
    ids=["latest", "compacted"],
)
def test_rows_that_the_mapping_does_not_promise(mirror, settings, expected):
    mirror.meters(**settings)
    mirror.write([1, 2, FUTURE], value="0, 'a'")
    mirror.send(mirror.take(3)[1:2])

    mirror.shows(**expected)


def test_records_in_several_partitions_have_no_order(mirror):
    mirror.meters(key=["v"], topic={"partitions": 16})
    for value in range(8):
        mirror.write([1], value=f"{value}, 'a'")
    mirror.send(mirror.take(8)[:-1])

    assert mirror.shows(order_unknown=1)["result"] == "inconclusive"
