"""Encoded records reach a real broker through librdkafka's C API as they would through `produce`."""

import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from bridge.errors import ReacquireError
from bridge.kafka import feed, sink, slow_path
from bridge.kafka.feed import Feed
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.ports import Batch
from bridge.output.destinations import Limits
from bridge.service.wiring import Services, Wiring
from tests.kafka.support import encoded, rows
from tests.records.support import Kafka, insert

FIRST = Checkpoint(Identity("1", "db", "k"), offset=10, founders=(2,), sequence=1)
HEADERS = [("tmq.source", b"\xff"), ("ä", "ö"), ("empty", ""), ("none", None)]


def commit(settings, *batches, **properties):
    kafka = type(settings.kafka)(bootstrap_servers=settings.kafka.bootstrap_servers, properties=properties)
    settings = settings.model_copy(update={"kafka": kafka})
    wiring = Wiring(Services(settings), settings.mappings[0])
    wiring.log.cluster()
    for topic in batches[0].records.topics:
        wiring.topics.for_rows(topic)
    with closing(wiring.log.open_sink(2)) as opened:
        opened.commit(batches, FIRST)


def test_the_installed_client_takes_records_directly(kafka):
    assert Feed(Producer, kafka.admin_properties).direct
    assert slow_path.slow_path_warning() is None


HIDDEN_FUNCTIONS = """
import _json
from confluent_kafka import Producer, cimpl

# A library that has none of librdkafka's functions.
cimpl.__file__ = getattr(_json, "__file__", "missing.so")

from bridge.kafka.feed import Feed
from bridge.kafka.slow_path import slow_path_warning

print(Feed(Producer, {"log_level": 0}).direct, slow_path_warning())
"""


def test_a_client_that_hides_its_functions_is_noticed():
    output = subprocess.check_output([sys.executable, "-c", HIDDEN_FUNCTIONS], text=True)

    assert output.startswith("False Records go to Kafka by the slow path")
    assert "does not expose librdkafka's C functions" in output


@pytest.mark.parametrize(("obstacle", "warnings"), [(None, 0), ("it loads no plug-ins", 1)])
def test_the_slow_path_is_logged_once(services, monkeypatch, caplog, obstacle, warnings):
    monkeypatch.setattr(feed, "OBSTACLE", obstacle)
    monkeypatch.setattr(slow_path, "_logged", threading.Lock())
    wiring = Wiring(services, services.settings.mappings[0])

    for vgroup in (2, 3):
        wiring.log.open_sink(vgroup).close()

    assert caplog.text.count("slow path") == caplog.text.count("since it loads no plug-ins") == warnings


@pytest.mark.parametrize("headers", [HEADERS, []])
@pytest.mark.parametrize("key", ["table", "none"])
def test_both_ways_give_the_same_records(simulator, settings, kafka, reader, name, key, headers):
    kafka.create_topic(name, 3)
    limits = Kafka(replace(Limits(), max_age_ms=2**62))
    records = encoded(simulator, rows(2), kafka=limits, kafka_topic=name, key=key, kafka_timestamp="row")

    commit(settings, Batch(records, headers), Batch(list(records), headers))

    found = {}
    for m in reader.messages(name):
        found.setdefault(m.partition(), []).append((m.key(), m.value(), m.timestamp(), m.headers()))
    assert sum(map(len, found.values())) == 2 * len(records) == 48
    assert len(found) == (3 if key == "table" else 1)
    assert all(part[: len(part) // 2] == part[len(part) // 2 :] for part in found.values())


def test_each_record_goes_to_its_own_topic_at_the_present_time(simulator, settings, kafka, reader, name):
    for stable in "mn":
        kafka.create_topic(f"{name}.{stable}")
    records = encoded(
        simulator,
        "CREATE STABLE n (ts TIMESTAMP, v INT) TAGS (g INT)",
        "INSERT INTO a USING m TAGS (1) VALUES (now, 1, 'x') b USING n TAGS (1) VALUES (now, 2) "
        "c USING m TAGS (1) VALUES (now, 3, 'x')",
        definition="DATABASE {database}",
        kafka_topic=name + ".{stable}",
    )

    commit(settings, Batch(records, []))

    assert sorted(message.key() for message in reader.messages(f"{name}.m")) == [b"a", b"c"]
    (message,) = reader.messages(f"{name}.n")
    assert message.key() == b"b"
    assert abs(message.timestamp()[1] / 1000 - time.time()) < 600


def test_a_full_queue_loses_and_reorders_nothing(simulator, settings, kafka, reader, name, monkeypatch):
    calls = Counter()

    class Counting(Producer):
        def produce(self, topic, *arguments, **options):
            try:
                super().produce(topic, *arguments, **options)
            except BufferError:
                calls[topic, "full"] += 1
                raise
            calls[topic, "taken"] += 1

    monkeypatch.setattr(sink, "Producer", Counting)
    kafka.create_topic(name)
    records = encoded(simulator, rows(50), kafka_topic=name)

    commit(settings, Batch(records, HEADERS), **{"queue.buffering.max.messages": "37"})

    assert [(m.key(), m.value()) for m in reader.messages(name)] == [record[1:3] for record in records]
    assert len(records) == 600
    assert calls[name, "full"] > 0
    # `produce` took the records that met a full queue, and the feed went on with the rest.
    assert 0 < calls[name, "taken"] < 600


@pytest.mark.parametrize("key", ["table", "none"])
def test_many_waves_keep_each_partitions_order(simulator, settings, kafka, reader, name, key):
    kafka.create_topic(name, 3)
    records = encoded(simulator, rows(600), kafka_topic=name, key=key)
    written = [record[1:3] for record in records]

    commit(settings, Batch(records, HEADERS), **{"batch.size": "70000"})

    found = defaultdict(list)
    for m in reader.messages(name):
        found[m.partition()].append((m.key(), m.value()))
    assert sum(map(len, found.values())) == len(written) == 7200
    for part in found.values():
        keys = {key for key, _ in part}
        assert part == [record for record in written if record[0] in keys]


def test_a_record_that_the_client_refuses_fails_its_transaction(simulator, settings, kafka, reader, name):
    kafka.create_topic(name)
    records = encoded(
        simulator,
        insert("d1", (0, "'a'"), (1, f"'{'b' * 3000}'"), (2, "'c'")),
        table="CREATE STABLE m (ts TIMESTAMP, v VARCHAR(3000)) TAGS (g INT)",
        kafka_topic=name,
    )

    with pytest.raises(ReacquireError, match="too large"):
        commit(settings, Batch(records, []), **{"message.max.bytes": "2000"})

    assert list(reader.messages(name)) == []
