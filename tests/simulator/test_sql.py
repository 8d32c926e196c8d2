"""What the simulator's SQL does, and what it refuses."""

import pytest

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_payload
from bridge.devstack.admin import Admin, StatementError
from tests.source.reading import T0, meters, next_message, poll_until, values, write


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("SHOW TABLES", 0x2600),
        ("SELECT * FROM m INTERVAL(1s)", 0x2600),
        ("SELECT name FROM information_schema.ins_users", 0x2600),
        ("CREATE TOPIC t AS SELECT abs(v) FROM m", 0x2602),
        ("CREATE TOPIC t AS SELECT ts FROM m LIMIT 1", 0x2600),
        ("CREATE TOPIC t AS SELECT ts FROM m WHERE v = 'text'", 0x2600),
        ("CREATE TOPIC t WITH META AS SELECT ts FROM m", 0x2600),
        ("CREATE DATABASE other COMP 2", 0x2600),
        ("CREATE TABLE p (v INT, ts TIMESTAMP)", 0x2600),
        ("ALTER STABLE m ADD COLUMN n INT COMMENT 'x'", 0x2600),
        ("DELETE FROM d1 WHERE v = 1", 0x2600),
        ("INSERT INTO d1 VALUES (1, 'open", 0x2600),
        (f"INSERT INTO d2 USING m TAGS (1) VALUES ({T0}, 1) missing VALUES ({T0}, 1)", 0x2603),
        (f"INSERT INTO d1 VALUES ({T0}, 1) ({T0}, {2**31})", 0x0216),
        (f"INSERT INTO d1 VALUES ({T0}, 1, 2)", 0x0216),
        ("INSERT INTO d1 VALUES (NULL, 1)", 0x0216),
        ("DROP STABLE m", 0x03ED),
        ("", 0x2600),
    ],
)
@pytest.mark.dialect(follows_tables_by_reading=False)
def test_a_refused_statement_changes_nothing(simulator, sql, code):
    database, _ = meters(simulator)
    write(simulator, [1])
    before = simulator.sim.wal(database), simulator.vgroups(database)

    with Admin(simulator.url) as admin, pytest.raises(StatementError) as caught:
        admin.execute(f"USE {database}")
        admin.execute(sql)

    assert caught.value.code == code
    assert simulator.server.statements[-1] == sql
    assert (simulator.sim.wal(database), simulator.vgroups(database)) == before


def test_a_query_topic_filters_and_reads_tags_as_they_are_now(tdengine):
    _, topic = meters(
        tdengine, "SELECT tbname, g, v + 1 AS more FROM m WHERE (v < 1 OR v IN (3, 4)) AND g IS NOT NULL"
    )
    write(tdengine, range(4))
    tdengine.execute("ALTER TABLE d1 SET TAG g = 7")

    scan = scan_payload(next_message(tdengine.source(topic)).payload)

    assert [column.name for column in scan.layout(0).columns] == ["tbname", "g", "more"]
    assert rows_of(scan) == [("d1", 7, 1.0), ("d1", 7, 4.0)]


def test_a_group_with_a_consumer_is_dropped_only_by_force(tdengine):
    _, topic = meters(tdengine)
    tdengine.source(topic, "g")

    for sql, code in [(f"DROP CONSUMER GROUP g ON {topic}", "0x03EC"), (f"DROP TOPIC {topic}", "0x03EB")]:
        with pytest.raises(StatementError, match=code):
            tdengine.execute(sql)
    tdengine.execute(f"DROP CONSUMER GROUP FORCE g ON {topic}", f"DROP TOPIC {topic}")


def test_the_cluster_id_can_be_changed(simulator):
    _, topic = meters(simulator)
    simulator.sim.cluster_id = 42

    assert simulator.catalog().topic(topic).cluster == "42"


def test_a_fleet_goes_through_the_socket_in_each_table_s_order(simulator):
    database, topic = meters(simulator, vgroups=4)
    with Admin(simulator.url) as admin:
        admin.execute(f"USE {database}")
        for step in range(20):
            rows = (f"d{n} USING m TAGS ({n}) VALUES ({T0 + step}, {step * 500 + n})" for n in range(500))
            admin.execute("INSERT INTO " + " ".join(rows))

    messages = poll_until(
        [simulator.source(topic)], lambda m: sum(scan_payload(x.payload).rows for x in m) >= 10_000
    )

    assert len({message.vgroup for message in messages}) == 4
    assert sorted(values(*messages), key=lambda v: v % 500) == [
        s * 500 + n for n in range(500) for s in range(20)
    ]


def test_stored_rows_are_merged_by_key_and_can_be_selected(tdengine):
    database = tdengine.database()
    tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, k INT COMPOSITE KEY, v INT, s VARCHAR(4)) TAGS (g INT)",
        f"INSERT INTO d1 USING m TAGS (1) VALUES ({T0}, 2, 2, 'b') ({T0}, 1, 1, 'a') ({T0 + 1}, 1, 3, 'c')",
        f"INSERT INTO d1 (ts, k, v) VALUES ({T0}, 1, NULL)",
        f"DELETE FROM d1 WHERE ts > {T0}",
    )
    rows = tdengine.catalog().rows

    assert rows(f"SELECT tbname, CAST(ts AS BIGINT), k, v, CAST(s AS VARBINARY(4)), g FROM {database}.m") == [
        ("d1", T0, 1, None, b"a", 1),
        ("d1", T0, 2, 2, b"b", 1),
    ]
    assert rows(f"SELECT COUNT(*) FROM {database}.d1 WHERE ts >= {T0} AND k > 1") == [(1,)]
