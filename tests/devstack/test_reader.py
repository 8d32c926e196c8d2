import io
import json
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema
from fastavro.schema import fingerprint, to_parsing_canonical_form

from bridge.devstack.reader import Reader, ReadError

SCHEMA = {
    "type": "record",
    "name": "tdengine.meters",
    "fields": [
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {
            "name": "total",
            "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 0}],
            "default": None,
            "tdengine.type": "BIGINT UNSIGNED",
        },
    ],
}
ROW = {"ts": 1_700_000_000_000_001, "total": Decimal(2**64 - 1)}
DIGEST = fingerprint(to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO")


def avro(row):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMA, row)
    return body.getvalue()


def write(producer, topic, value, **options):
    producer.begin_transaction()
    producer.produce(topic, value, **options)
    assert producer.flush(30) == 0


@pytest.fixture
def producer(kafka, name):
    kafka.create_topic(name, partitions=2)
    producer = Producer({**kafka.admin_properties, "transactional.id": name})
    producer.init_transactions()
    return producer


def test_aborted_records_are_ignored(producer, reader, name):
    for n, end in enumerate([producer.abort_transaction, producer.commit_transaction] * 2):
        write(producer, name, json.dumps({"n": n}), key="d1", partition=1, headers={"h": "é"}, timestamp=7)
        end()
    for partition in (0, 1):
        write(producer, name, b"{}", partition=partition)
        producer.abort_transaction()

    assert [(r.partition, r.offset, r.key, r.headers, r.timestamp, r.value) for r in reader.read(name)] == [
        (1, 2, b"d1", {"h": "é"}, 7, {"n": 1}),
        (1, 6, b"d1", {"h": "é"}, 7, {"n": 3}),
    ]


def test_an_open_transaction_is_not_taken_for_the_end(kafka, producer, reader, name):
    write(producer, name, b'{"n": 0}', partition=0)
    producer.commit_transaction()
    write(producer, name, b'{"n": 1}', partition=0)

    assert [record.value for record in reader.read(name, settled=False)] == [{"n": 0}]
    with pytest.raises(ReadError, match="still open"):
        Reader(kafka.admin_properties, timeout_s=2).read(name)
    producer.commit_transaction()
    assert [record.value for record in reader.read(name)] == [{"n": 0}, {"n": 1}]


def test_single_object_encoding_needs_its_published_schema(kafka, producer, reader, name):
    write(producer, name, b"\xc3\x01" + bytes.fromhex(DIGEST) + avro(ROW))
    producer.commit_transaction()
    with pytest.raises(ReadError, match="no schema keyed"):
        reader.read(name)

    kafka.create_topic(f"tmq-bridge.{name}.schemas", config={"cleanup.policy": "compact"})
    write(producer, f"tmq-bridge.{name}.schemas", json.dumps(SCHEMA), key=f"{name}:{DIGEST}")
    producer.commit_transaction()
    assert [(record.value, record.schema) for record in reader.read(name)] == [(ROW, SCHEMA)]


def test_confluent_framing_is_read_through_the_registry(registry, producer, reader, name):
    schema_id = registry.client().register_schema(f"{name}-value", Schema(json.dumps(SCHEMA), "AVRO"))
    write(producer, name, b"\x00" + schema_id.to_bytes(4, "big") + avro(ROW))
    producer.commit_transaction()

    assert [(record.value, record.schema) for record in reader.read(name)] == [(ROW, SCHEMA)]
