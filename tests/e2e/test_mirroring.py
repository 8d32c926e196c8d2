"""The main job, with nothing going wrong."""

import re

from tests.support.kafka_admin import topic_config

T0 = 1_700_000_000_000
# What org.apache.kafka.common.utils.Utils.murmur2 returns.
JAVA_HASHES = {
    "21": -973932308,
    "abc": 479470107,
    "foobar": -790332482,
    "a-little-bit-long-string": -985981536,
    "a-little-bit-longer-string": -1486304829,
}


def test_each_kind_of_topic_is_mirrored_and_sigterm_leaves_a_clean_checkpoint(site, kafka):
    stable = site.feed("stable", vgroups=2, tables=8)
    select = site.tdengine.topic("SELECT tbname, ts, voltage, feeder FROM meters WHERE feeder < 2")
    query = site.map("query", select)["kafka_topic"]
    whole = site.tdengine.topic(f"DATABASE {stable.meters.database}")
    site.map("database", whole, kafka_topic=None)
    site.tdengine.execute(
        "CREATE TABLE notes (ts TIMESTAMP, text NCHAR(8))", f"INSERT INTO notes VALUES ({T0}, '电表')"
    )
    stable.write(50)
    bridge = site.start()

    stable.is_mirrored()
    assert stable.meters.judge(site.records(400, f"{whole}.meters")).exact
    (note,) = site.records(1, f"{whole}.notes")
    assert (note.key, note.value) == (b"notes", {"tbname": "notes", "ts": T0, "text": "电表", "_unset": None})
    assert (note.schema["namespace"], note.schema["name"]) == ("tdengine", "notes")
    assert re.fullmatch(rf"{site.name}/{whole}/\d+/\d+-\d+", note.headers["tmq.source"])
    selected = [record for record in site.read(stable.topic) if record.value["feeder"] < 2]
    assert sorted((r.key, tuple(r.value.items())) for r in site.records(100, query)) == sorted(
        (r.key, tuple((name, r.value[name]) for name in ("tbname", "ts", "voltage", "feeder")))
        for r in selected
    )
    assert topic_config(kafka, site.checkpoint_topic)["cleanup.policy"] == "compact"

    stable.write(50)
    assert bridge.terminate() == 0
    offsets = stable.kafka_offsets()
    assert stable.redis_offsets() == offsets and len(offsets) == 2
    with site.redis.client() as client:
        assert client.keys(f"tmq-bridge:status:{site.name}:*") == []
    assert "does not answer" not in bridge.output

    bridge.restart()
    stable.flows()
    assert stable.meters.judge(site.records(840, f"{whole}.meters")).exact
    for vgroup, offset in offsets.items():
        assert f"stable/{vgroup} resumes at {offset}" in bridge.output


def test_sigterm_commits_rows_that_wait_for_the_commit_interval(site):
    # The audit would commit earlier. Rows whose tags were just looked up are left to the next start.
    waiting = site.feed(commit_interval_ms=60_000, audit="off")
    waiting.mapping["tmq_topic"] = site.tdengine.topic("SELECT tbname, * FROM meters")
    bridge = site.start()
    bridge.reaches("running")
    waiting.write()
    # The bridge does not tell what it has read. A topic appears when a row for it is converted.
    bridge.logs(f"Created the Kafka topic {waiting.topic}")
    assert waiting.verdict().mirrored == 0

    assert bridge.terminate() == 0

    verdict = waiting.verdict()
    assert verdict.exact and verdict.mirrored == 20


def test_partitions_nanoseconds_and_a_lone_row(site):
    site.tdengine.database(precision="ns")
    site.tdengine.execute("CREATE STABLE s (ts TIMESTAMP, seen TIMESTAMP) TAGS (g INT)")
    source = site.tdengine.topic("STABLE s")
    keyed = site.map("keyed", source, topic={"partitions": 7})["kafka_topic"]
    keyless = site.map("keyless", source, key="none", topic={"partitions": 7})["kafka_topic"]
    # No size and no later row can be what sends the lone one.
    timed = site.map("timed", source, kafka_timestamp="row", commit_bytes="1GiB")["kafka_topic"]
    moment = T0 * 1_000_000 + 123_456_789
    for table in JAVA_HASHES:
        site.tdengine.execute(f"INSERT INTO `{table}` USING s TAGS (1) VALUES ({moment}, {moment + 1})")
    site.start()

    records = site.records(5, keyed)
    assert {record.key.decode(): record.partition for record in records} == {
        table: (number & 0x7FFFFFFF) % 7 for table, number in JAVA_HASHES.items()
    }
    assert {(record.value["ts"], record.value["seen"]) for record in records} == {(moment, moment + 1)}
    assert records[0].schema["fields"][1]["type"] == {"type": "long", "logicalType": "timestamp-nanos"}
    assert len({(record.key, record.partition) for record in site.records(5, keyless)}) == 1
    assert {record.timestamp for record in site.records(5, timed)} == {T0 + 123}

    site.tdengine.execute(f"INSERT INTO abc VALUES ({moment + 2}, NULL)")
    assert site.records(6, timed)[-1].value["ts"] == moment + 2


def test_start_modes_apply_to_the_first_start_alone(site):
    earliest = site.feed("earliest")
    latest = earliest.also("latest", start="latest")
    none = earliest.also("none", start="none")
    earliest.write(5)
    bridge = site.start()

    earliest.is_mirrored()
    assert "offsets set none" in bridge.reaches("stopped", "none", "`start` is none")["reason"]
    bridge.reaches("running", "latest")
    assert site.checkpoints("none") == {} and none.verdict().mirrored == 0

    # `latest` has mirrored nothing yet, and must still not skip what comes while it is away.
    bridge.kill()
    earliest.write(5)
    earliest.mapping["start"] = "none"
    site.save()
    bridge.restart()
    earliest.flows()
    latest.is_mirrored(lost=20)
    assert min(record.value["ts"] for record in site.read(latest.topic)) == T0 + 5
