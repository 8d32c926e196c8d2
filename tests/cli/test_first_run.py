"""Set-ups in which a first `run` meets a limit of Kafka or TDengine. Either it runs, or `check` says why."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bridge.config.load import load_settings
from bridge.devstack.reader import Reader
from bridge.errors import NoOwnTopicsError
from bridge.service.wiring import Services, Wiring
from testbed.kafka import Kafka
from tests.cli.site import found, own_topics
from tests.support.tdengine import unique
from tests.support.waiting import eventually


def add_normal_tables(site, *names):
    for name in names:
        site.tdengine.execute(
            f"CREATE TABLE {name} (ts TIMESTAMP, v INT)", f"INSERT INTO {name} VALUES (now, 1)"
        )


def test_normal_tables_count_towards_the_cap_on_topics(site):
    database = site.tdengine.database()
    add_normal_tables(site, "a", "b", "c")
    mapping = {"name": "m", "database": database, "start": "earliest", "max_table_topics": 2}
    site.configure(mappings=[mapping])
    failure = found(site("check", "--json", code=1), "failed")["mappings", "topics of m"]
    assert "gives 3 supertables and normal tables a Kafka topic each" in failure

    with site.run() as bridge:
        eventually(lambda: "max_table_topics" in (bridge.mappings().get("m", {}).get("reason") or ""))
    assert sum(topic.startswith(f"{database}.") for topic in site.reader.topics()) == 2

    site.configure({"kafka_topic": "{topic}"})
    site("resume", "m")
    site("check")
    site.run()
    eventually(lambda: site.reader.read(database, settled=False))
    topics = [topic for topic in site.reader.topics() if topic.startswith(database)]
    eventually(lambda: sorted(r.key for r in site.reader.read(*topics, settled=False)) == [b"a", b"b", b"c"])


def test_check_foresees_topics_that_differ_only_in_dots_and_underscores(site):
    one = site.tdengine.database()
    add_normal_tables(site, "device_log")
    other = site.tdengine.database(name=f"{one}_device")
    add_normal_tables(site, "log")
    site.configure(mappings=[{"database": one}, {"database": other}])

    failure = found(site("check", "--json", code=1), "failed")["mappings", "topic names"]

    assert f"{one}.device_log and {one}_device.log" in failure
    site.configure({"kafka_topic": "{topic}-{stable}"})
    site("check")


def test_a_broker_that_takes_only_small_records_gets_a_journal_that_takes_larger_ones(site):
    with Kafka(properties={"message.max.bytes": 65536}) as small:
        site.configure(kafka={"bootstrap_servers": small.bootstrap_servers})
        site.reader = Reader(small.admin_properties, name=site.name)
        site.write(5)
        site("check")
        with site.run():
            site.mirrored()
            journal = f"tmq-bridge.{site.name}.audit.m"
            eventually(lambda: journal in site.reader.topics())
            eventually(lambda: list(site.reader.messages(journal, settled=False)))


@pytest.mark.parametrize("room", [4, 5])
def test_scarce_topics_go_to_the_first_mappings_in_whole_pairs(simulated_site, room):
    site = simulated_site
    databases = [site.tdengine.database(name=unique("db")) for _ in range(7)]
    site.tdengine.sim.max_topics = 1 + room
    site.configure(mappings=[{"database": database} for database in databases])
    settings = load_settings(site.path)

    def has_topics(mapping):
        with closing(Wiring(Services(settings), mapping)) as wiring:
            try:
                return bool(wiring.upstream.route(wiring.topic()))
            except NoOwnTopicsError:
                return False

    # Two replicas start at once, with the last mappings ahead. Then they do so again.
    for _ in range(2):
        with ThreadPoolExecutor(14) as pool:
            outcomes = list(pool.map(has_topics, settings.mappings[::-1] * 2))
        assert outcomes == ([False] * 5 + [True] * 2) * 2
    assert [len(own_topics(site.tdengine, database)) for database in databases] == [2, 2, 0, 0, 0, 0, 0]
