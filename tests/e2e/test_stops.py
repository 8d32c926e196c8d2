"""Input that stops one mapping, with its checkpoint in front of the row, while the others go on."""

import base64
import json
import random

from tests.support.kafka_admin import alter_topic, topic_config
from tests.support.waiting import eventually

T0 = 1_700_000_000_000


def notes(site, name, **settings):
    """A table of its own in the current database, and a mapping for it."""
    site.tdengine.execute(f"CREATE STABLE {name} (ts TIMESTAMP, text VARCHAR(8000)) TAGS (g INT)")
    site.tdengine.execute(f"CREATE TABLE {name}1 USING {name} TAGS (1)")
    return site.map(name, site.tdengine.topic(f"STABLE {name}"), **settings)


def insert(site, name, first, *texts):
    rows = " ".join(f"({T0 + first + n}, '{text}')" for n, text in enumerate(texts))
    site.tdengine.execute(f"INSERT INTO {name}1 VALUES {rows}")


def texts(records):
    return [record.value["text"] for record in records]


def letters(messages):
    """Dead letters by key, with their parts joined."""
    joined = {}
    for message in messages:
        joined[message.key()] = joined.get(message.key(), b"") + message.value()
    return [json.loads(text) for text in joined.values()]


def test_a_bad_row_stops_its_mapping_until_the_remedy_is_applied(site, kafka):
    healthy = site.feed("healthy")
    large = notes(site, "large", on_bad_row="stop")
    foreign = notes(site, "alien", charset="ascii", on_bad_row="stop")
    kafka.create_topic(large["kafka_topic"], config={"max.message.bytes": "2000"})
    bridge = site.start()
    for mapping in (large, foreign):
        insert(site, mapping["name"], 0, "before")
        site.records(1, mapping["kafka_topic"])
    offsets = {name: site.checkpoints(name) for name in ("large", "alien")}

    insert(site, "large", 1, "x" * 4000, "after")
    insert(site, "alien", 1, "é", "after")

    assert "max.message.bytes" in bridge.reaches("stopped", "large", "'large1'")["reason"]
    assert "`charset`" in bridge.reaches("stopped", "alien", "'alien1'")["reason"]
    bridge.logs("WAL_RETENTION_PERIOD")
    healthy.flows()
    assert bridge.get("/healthz")[0] == 200
    assert bridge.get("/readyz") == (503, "stopped\n")
    for mapping in (large, foreign):
        assert texts(site.read(mapping["kafka_topic"])) == ["before"]
        ((vgroup, checkpoint),) = site.checkpoints(mapping["name"]).items()
        assert checkpoint["state"] == "stopped"
        assert checkpoint["sequence"] > offsets[mapping["name"]][vgroup]["sequence"]

    alter_topic(kafka, large["kafka_topic"], "max.message.bytes", "100000")
    site.command("resume", "large")
    foreign["charset"] = "utf-8"
    site.reload(bridge)
    assert texts(site.records(3, large["kafka_topic"])) == ["before", "x" * 4000, "after"]
    assert texts(site.records(3, foreign["kafka_topic"])) == ["before", "é", "after"]


def test_dead_letters_hold_the_row_and_too_many_stop_the_mapping(site, kafka):
    site.tdengine.database()
    mapping = notes(site, "notes", charset="ascii", on_bad_row="dead_letter", max_dead_letter_share=0.0003)
    for topic in (mapping["kafka_topic"], site.dead_letter_topic):
        kafka.create_topic(topic, config={"max.message.bytes": "2000"})
    # Random, so that compression does not get it past the broker.
    large = base64.b64encode(random.Random(1).randbytes(4500)).decode()
    insert(site, "notes", 0, "one", large, "é", "two")
    bridge = site.start()

    assert texts(site.records(2, mapping["kafka_topic"])) == ["one", "two"]
    eventually(lambda: bridge.metric("tmq_bridge_dead_letters_total") == 2)
    bridge.restart()
    insert(site, "notes", 4, "three")
    site.records(3, mapping["kafka_topic"])
    too_large, not_text = letters(site.reader.messages(site.dead_letter_topic))
    assert too_large["table"] == "notes1" and mapping["kafka_topic"] in too_large["reason"]
    assert [cell["value"] for cell in too_large["columns"]] == [str(T0 + 1), large]
    assert too_large["tags"] == [{"name": "g", "type": "INT", "value": 1}]
    assert "not valid text" in not_text["reason"] and not_text["columns"][1]["value"] == "é"

    insert(site, "notes", 5, *"éééé")
    bridge.reaches("stopped", "notes", "max_dead_letter_share")
    assert len(letters(site.reader.messages(site.dead_letter_topic))) == 2


def test_many_rows_reach_a_topic_that_takes_only_small_batches(site, kafka):
    known, shrunk = site.feed("known"), site.feed("shrunk")
    kafka.create_topic(known.topic, config={"max.message.bytes": "2000"})
    known.write(500)
    bridge = site.start()
    known.is_mirrored()

    shrunk.flows()
    alter_topic(kafka, shrunk.topic, "max.message.bytes", "2000")
    shrunk.write(500)
    shrunk.is_mirrored()
    assert "stopped" not in bridge.output


def test_an_expired_wal_stops_or_is_skipped_and_recorded(site):
    stopping = site.feed("stopping")
    skipping = stopping.also("skipping", on_gap="skip")
    bridge = site.start()
    stopping.flows()
    skipping.is_mirrored()
    assert bridge.terminate() == 0
    offsets, skipped_from = stopping.kafka_offsets(), skipping.kafka_offsets()
    stopping.write()
    site.tdengine.expire_wal(stopping.meters.database)
    stopping.write()

    bridge.restart()

    assert "on_gap: skip" in bridge.reaches("stopped", "stopping", "expired before it was read")["reason"]
    skipping.flows(lost=20)
    assert stopping.kafka_offsets() == offsets
    assert stopping.verdict().mirrored == 20
    (gap,) = letters(site.reader.messages(site.dead_letter_topic))
    assert gap["kind"] == "gap" and gap["end"] > gap["start"]
    assert [gap["start"]] == list(skipped_from.values())
    assert bridge.metric("tmq_bridge_gaps_total") == 1
    assert f"The WAL from {gap['start']} to {gap['end']} expired" in bridge.output


def test_a_dropped_or_missing_topic_stops_and_one_that_returns_goes_on(site):
    dropped = site.feed("dropped")
    site.map("missing", f"{site.name}_never_made")
    bridge = site.start()
    dropped.flows()
    bridge.reaches("stopped", "missing", "does not exist")

    site.tdengine.execute(f"DROP TOPIC FORCE {dropped.mapping['tmq_topic']}")
    bridge.reaches("stopped", "dropped", "CREATE TOPIC")

    dropped.write()
    site.tdengine.execute(f"CREATE TOPIC {dropped.mapping['tmq_topic']} AS STABLE meters")
    bridge.restart()
    dropped.flows()


def test_a_damaged_payload_stops_and_loses_nothing(simulated_site):
    site = simulated_site
    feed = site.feed()
    bridge = site.start()
    feed.flows()

    site.tdengine.sim.damage_next()
    feed.write()

    bridge.reaches("stopped", saying="damaged")
    assert feed.verdict().lost == 20
    site.command("resume", "m")
    feed.flows()


def test_a_compacted_or_missing_data_topic(site, other_kafka):
    site.use_kafka(other_kafka)
    created = site.feed("created")
    refused = created.also("refused")
    allowed = created.also("allowed", topic={"allow_compaction": True})
    keyless = created.also("keyless", topic={"allow_compaction": True}, key="none")
    for feed in (refused, allowed, keyless):
        other_kafka.create_topic(feed.topic, config={"cleanup.policy": "compact"})
    bridge = site.start()

    created.flows()
    allowed.is_mirrored()
    bridge.reaches("stopped", "refused", "`topic.allow_compaction`")
    bridge.reaches("stopped", "keyless", "`key`")
    assert site.read(refused.topic, keyless.topic) == []
    assert topic_config(other_kafka, created.topic)["cleanup.policy"] == "delete"


def test_exit_on_stop(site):
    site.map("m", f"{site.name}_never_made")

    bridge = site.start("--exit-on-stop")

    assert bridge.process.wait(60) == 1
    assert "does not exist" in bridge.output
