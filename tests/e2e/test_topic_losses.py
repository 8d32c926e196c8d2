"""Kafka would lose rows that it has taken: by its retention, or with their topic."""

import re
import time

from tests.e2e.site import arrives
from tests.support.kafka_admin import delete_topic
from tests.support.waiting import eventually

DAY = 86_400_000


def test_rows_that_retention_would_soon_delete_get_the_time_of_producing(site, kafka):
    now = int(time.time() * 1000)
    site.tdengine.database()
    site.tdengine.execute("CREATE STABLE s (ts TIMESTAMP, days INT) TAGS (g INT)")
    source = site.tdengine.topic("STABLE s")

    def write(table):
        rows = " ".join(f"({now - days * DAY}, {days})" for days in (30, 5, 0))
        site.tdengine.execute(f"INSERT INTO {table} USING s TAGS (1) VALUES {rows}")

    def days_with_their_own_time(topic):
        records = site.records(6, topic)
        own = [r for r in records if r.timestamp == now - r.value["days"] * DAY]
        assert all(record.timestamp >= now for record in records if record not in own)
        return sorted(record.value["days"] for record in own)

    write("copied")
    created, existing, kept = (
        site.map(name, source, kafka_timestamp="row", start="history") for name in ("new", "old", "kept")
    )
    kafka.create_topic(existing["kafka_topic"], config={"retention.ms": str(3 * DAY)})
    created["topic"] = {"config": {"retention.ms": str(7 * DAY)}}
    kept["topic"] = {"config": {"retention.ms": "-1"}}
    bridge = site.start()
    eventually(lambda: bridge.output.count("has copied its stored rows") == 3)
    write("live")

    assert days_with_their_own_time(created["kafka_topic"]) == [0, 0, 5, 5]
    assert days_with_their_own_time(existing["kafka_topic"]) == [0, 0]
    assert days_with_their_own_time(kept["kafka_topic"]) == [0, 0, 5, 5, 30, 30]
    assert bridge.output.count("get the time of producing") == 2


def test_a_deleted_topic_stops_its_mapping_until_a_remedy_is_typed(site, kafka):
    copied = site.feed("copied", vgroups=2)
    resumed = copied.also("resumed")
    site.config["kafka"]["transaction_timeout_s"] = 5
    bridge = site.start()
    copied.flows()
    resumed.is_mirrored()
    deleted_rows = copied.meters.written

    for feed in copied, resumed:
        delete_topic(kafka, feed.topic)
    copied.write()

    for feed in copied, resumed:
        bridge.reaches("stopped", feed.mapping["name"], f"The Kafka topic {feed.topic} was deleted")
    assert not re.search(r"(copied|resumed)/\d+ (will retry|has recovered)", bridge.output)
    assert bridge.terminate() == 0
    bridge.restart()

    for feed, remedy in (copied, 0), (resumed, 1):
        name = feed.mapping["name"]
        reason = bridge.reaches("stopped", name, f"The Kafka topic {feed.topic} was deleted")["reason"]
        assert feed.topic not in kafka.admin().list_topics(timeout=30).topics
        site.command(*re.findall("`tmq-bridge (.*?)`", reason)[remedy].split())
    resumed.flows(lost=deleted_rows)
    arrives(lambda: copied.verdict().lost == 0)
