"""What the first release stored. The files in `1/` never change, and every later release must read them."""

import json
from pathlib import Path

import pytest
from confluent_kafka import Producer

from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.mirror.acquire import acquire
from bridge.mirror.checkpoint import FORMAT, Checkpoint, Committed, Identity
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Topic
from bridge.repair.cursor import Cursor, Rest
from bridge.service.wiring import Services, Wiring
from bridge.tdengine.cuts import QueryBlocks
from tests.records.recordings import Recording
from tests.records.support import Kafka

FOLDER = Path(__file__).parent / "1"
CURSOR = '{"format":1,"stable":"meters","table":"d7","rest":{"first":1,"next":5,"last":9,"key":3}}'
CHECKPOINT = Checkpoint(
    identity=Identity("8159245592763326365", "power", "q1Sh-9_ISia_zwGINzRvyQ"),
    offset=2**33 + 1,
    founders=(2, 3),
    sequence=41,
    state="paused",
    written_after=1_700_000_000.25,
    holes=(
        Hole("backfill", ("d*",), 0, 10, sequence=41, rows_per_s=500.0, cursor=CURSOR, rows=1200, share=0.5),
    ),
    command="3f2a",
    cut="1b5cab22fc87eba70ae080ed",
)


def fixture(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def produce(kafka, topic, records):
    producer = Producer(kafka.admin_properties)
    for key, value in records.items():
        producer.produce(topic, value, key, 0)
    assert producer.flush(30) == 0


@pytest.fixture
def wiring(name, kafka, redis):
    settings = Settings(
        name=name,
        kafka={"bootstrap_servers": kafka.bootstrap_servers},
        redis={"url": redis.url},
        mappings=[{"name": "meters", "tmq_topic": "topic_meters"}],
    )
    wiring = Wiring(Services(settings), settings.mappings[0])
    wiring.log.cluster()
    return wiring


def fill_redis(redis, name, change=lambda text: text):
    hashes = {key.replace("plant-a", name): fields for key, fields in fixture("redis").items()}
    for key, fields in hashes.items():
        redis.client().hset(key, mapping={field: change(value) for field, value in fields.items()})
    return list(hashes)


def newer(text):
    return text.replace('{"format":1,"identity"', f'{{"format":{FORMAT + 1},"identity"')


def test_a_checkpoint_in_kafka(wiring, kafka, name):
    produce(kafka, f"tmq-bridge.{name}.checkpoints", fixture("checkpoints"))

    checkpoint = wiring.log.read(2, None).checkpoint

    assert checkpoint == CHECKPOINT
    assert Cursor.loads(checkpoint.holes[0].cursor) == Cursor("meters", "d7", Rest(1, 5, 9, 3))


def test_the_keys_in_redis(wiring, redis, name):
    fill_redis(redis, name)

    saved = wiring.offsets.load()

    assert (saved.checkpoints, saved.offsets) == ({2: Committed(CHECKPOINT, 977)}, {2: CHECKPOINT.offset})


@pytest.mark.parametrize("case", fixture("records"), ids=lambda case: f"{case['recording']}-{case['format']}")
def test_stored_schemas_give_the_same_records(wiring, kafka, name, case):
    schemas = wiring.services.schemas
    schemas.ensure()
    produce(kafka, f"tmq-bridge.{name}.schemas", case["schemas"])

    assert records_of(wiring, case["recording"], case["format"]) == case["records"]
    assert schemas.settled_end() == len(case["schemas"])


def records_of(wiring, recording, format_):
    recorded, store = Recording(recording), Kafka()
    schemas = wiring.schema_store(None)
    store.history, store.publish = schemas.history, schemas.publish
    store.read = lambda output: [
        {"topic": topic, "key": key and key.hex(), "value": value.hex(), "headers": [h for h, _ in b.headers]}
        for b in output.batches
        for topic, key, value, _ in b.records
    ]
    meta = {"meta_topic": "events"} if recording == "with-meta" else {}
    return recorded.records(kafka=store, format=format_, **meta)


def test_the_mark_of_a_cut():
    for recording, mark in fixture("marks").items():
        assert QueryBlocks(Recording(recording).messages[0].payload, 1).cut == mark


@pytest.mark.parametrize("store", ["kafka", "redis"])
def test_a_newer_format_is_refused_and_stays(wiring, kafka, redis, reader, name, store):
    topic = Topic("topic_meters", "stable", "1", "power", "meters", "", False, 0, (2, 3), 3600)
    checkpoints = f"tmq-bridge.{name}.checkpoints"
    keys = fill_redis(redis, name, newer) if store == "redis" else []
    if store == "kafka":
        produce(kafka, checkpoints, {key: newer(text) for key, text in fixture("checkpoints").items()})

    def held():
        return [m.value() for m in reader.messages(checkpoints)], list(map(redis.client().hgetall, keys))

    before = held()

    with pytest.raises(StopError, match="Run the release that wrote it"):
        acquire(wiring.log, wiring.offsets, topic, 2)
    wiring.offsets.save(2, Committed(CHECKPOINT.next(), 978))

    assert held() == before
