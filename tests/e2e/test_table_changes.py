"""A running bridge, while tables are created, tagged and dropped."""

import time

import pytest

from bridge.devstack.redis import Redis
from tests.e2e.site import Site, arrives
from tests.support.waiting import eventually

T0 = 1_700_000_000_000
TOPICS = {
    "supertable topic": "STABLE m",
    "database topic": "DATABASE {database}",
    "query topic": "SELECT ts, v, tbname FROM m",
}


def mapped(site, kind, **settings):
    database = site.tdengine.database(vgroups=2)
    site.tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE STABLE other (ts TIMESTAMP, w INT) TAGS (g INT)",
    )
    if not site.tdengine.real:
        site.tdengine.sim.races = 0.5
    if kind == "database":
        mapping = site.map("m", None, database=database, **settings)
    else:
        mapping = site.map("m", site.tdengine.topic(TOPICS[kind].format(database=database)), **settings)
    return mapping["kafka_topic"]


def insert(site, number, tables=4):
    rows = " ".join(f"d{table} USING m TAGS (1) VALUES ({T0 + number}, {number})" for table in range(tables))
    site.tdengine.execute(f"INSERT INTO {rows}")


def by_table(records):
    tables = {}
    for record in records:
        tables.setdefault(record.value["tbname"], []).append(record.value["v"])
    return tables


@pytest.mark.parametrize("kind", ["database", *TOPICS])
def test_every_row_arrives_once_through_creates_tag_changes_and_a_kill(site, kind):
    topic, sql = mapped(site, kind), site.tdengine.execute
    bridge = site.start()
    bridge.reaches("running")
    for number in range(60):
        insert(site, number)
        sql(f"CREATE TABLE o{number} USING other TAGS (1)")
        if number % 10 == 0:
            sql(f"ALTER TABLE d{number // 10 % 4} SET TAG g = {number}")
        if number == 30:
            bridge.kill()
            bridge = site.start()
        time.sleep(0.05)

    assert by_table(site.records(240, topic)) == {f"d{table}": list(range(60)) for table in range(4)}
    assert bridge.reaches("running")["unprotected"] is None


def test_a_database_mapping_takes_in_tables_of_every_kind_that_are_made_later(site):
    database = site.tdengine.database()
    site.config["mappings"] = [{"database": database}]
    site.start().reaches("running", database)
    site.tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE TABLE logbook (ts TIMESTAMP, v INT)",
        f"INSERT INTO d0 USING m TAGS (7) VALUES ({T0}, 1) logbook VALUES ({T0}, 2)",
    )

    (child,), (normal,) = site.records(1, f"{database}.m"), site.records(1, f"{database}.logbook")

    assert (child.value["v"], child.value["g"], normal.value["v"]) == (1, 7, 2)


def test_a_mapping_that_may_not_create_topics_stops_and_loses_nothing_until_they_are_there(site):
    topic = mapped(site, "supertable topic")
    site.config["tdengine"]["create_topics"] = False
    insert(site, 0)
    bridge = site.start()
    statements = bridge.reaches("stopped", saying="create_topics")["reason"].split("Run in TDengine: ")[1]
    site.tdengine.execute("ALTER TABLE d0 SET TAG g = 9")

    site.tdengine.execute(*statements.rstrip(";").split(";"))

    bridge.reaches("running")
    insert(site, 1)
    assert by_table(site.records(8, topic)) == {f"d{table}": [0, 1] for table in range(4)}


def test_a_table_that_is_dropped_with_unread_rows_is_named_and_counted(site):
    topic = mapped(site, "supertable topic")
    insert(site, 0)
    site.tdengine.execute("DROP TABLE d3")
    bridge = site.start()

    assert by_table(site.records(3, topic)).keys() == {"d0", "d1", "d2"}
    bridge.logs("the drop of 'd3'")

    def counted():
        lines = bridge.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("tmq_bridge_unread_drops"))

    assert eventually(counted) == 1


def test_two_deployments_with_one_name_each_get_every_row(site, other_kafka, tmp_path):
    topic = mapped(site, "supertable topic")
    (tmp_path / "twin").mkdir()
    with Redis() as redis:
        twin = Site(site.name, tmp_path / "twin", site.tdengine, other_kafka, redis)
        twin.config["mappings"] = site.config["mappings"]
        site.start()
        site.bridges.append(twin.start())
        arrives(lambda: all(len(bridge.owned()) == 2 for bridge in site.bridges))
        insert(site, 0, tables=16)

        assert len(by_table(site.records(16, topic))) == len(by_table(twin.records(16, topic))) == 16
