"""Keeps a copy of a changelog's rows in SQLite, and ends once it has read all that there is.

    python keep_copy.py BROKERS SCHEMAS FILE TOPIC[:COMPOSITE_KEY]...

SCHEMAS is the registry's URL, or without a registry the topic `tmq-bridge.<name>.schemas`. The offsets are
stored with the rows, so the next run goes on from there.
"""

import io
import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any

import fastavro
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient

TABLES = """
CREATE TABLE IF NOT EXISTS rows (topic, tbname, ts, key, fields, PRIMARY KEY (topic, tbname, ts, key));
CREATE TABLE IF NOT EXISTS offsets (topic, number, next, PRIMARY KEY (topic, number));
"""


def apply(copy: sqlite3.Connection, topic: str, record: dict[str, Any], composite_key: str) -> None:
    """Applies one record. The first two fields are always the table and the timestamp."""
    (_, table), (_, time), *rest = record.items()
    skipped = {"_op", "_until", "_unset", *(record["_unset"] or "").split(",")}
    # SQLite's `json_patch` merges these into a row's fields, and removes those that are null.
    written = json.dumps({name: value for name, value in rest if name not in skipped}, default=str)
    if record["_op"] == "write":
        copy.execute(
            "INSERT INTO rows VALUES (?1, ?2, ?3, ?4, json_patch('{}', ?5)) "
            "ON CONFLICT DO UPDATE SET fields = json_patch(fields, ?5)",
            (topic, table, time, str(record.get(composite_key, "")), written),
        )
    elif time <= record["_until"]:
        sql = "DELETE FROM rows WHERE topic = ? AND tbname = ? AND ts BETWEEN ? AND ?"
        copy.execute(sql, (topic, table, time, record["_until"]))
    else:
        # A delete of no time has the table's new tags.
        sql = "UPDATE rows SET fields = json_patch(fields, ?) WHERE topic = ? AND tbname = ?"
        copy.execute(sql, (written, topic, table))


def read(brokers: str, topic: str, starts: dict[int, int]) -> Iterator[Message]:
    """Gives each partition's committed records, from its start to its end."""
    settings = {"group.id": "keep-copy", "enable.auto.commit": False, "enable.partition.eof": True}
    settings |= {"isolation.level": "read_committed", "auto.offset.reset": "error"}
    with closing(Consumer({"bootstrap.servers": brokers, **settings})) as consumer:
        left = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, n, starts.get(n, OFFSET_BEGINNING)) for n in left])
        while left:
            if (message := consumer.poll(1)) is None:
                continue
            if (error := message.error()) is None:
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                left.discard(message.partition() or 0)
            else:
                raise KafkaException(error)


@cache
def schema_of(brokers: str, schemas: str, topic: str, frame: bytes) -> Any:
    if frame[0] == 0:
        text = SchemaRegistryClient({"url": schemas}).get_schema(int.from_bytes(frame[1:])).schema_str
    else:
        key = f"{topic}:{frame[2:].hex()}".encode()
        text = next((m.value() or b"").decode() for m in read(brokers, schemas, {}) if m.key() == key)
    # Times stay counts, since a `datetime` has no nanoseconds.
    return fastavro.parse_schema(json.loads(str(text).replace('"timestamp-', '"count-')))


def main(brokers: str, schemas: str, file: str, *topics: str) -> None:
    with closing(sqlite3.connect(file)) as copy:
        copy.executescript(TABLES)
        for topic, _, composite_key in (each.partition(":") for each in topics):
            starts = dict(copy.execute("SELECT number, next FROM offsets WHERE topic = ?", (topic,)))
            for message in read(brokers, topic, starts):
                value = io.BytesIO(message.value() or b"")
                frame = value.read(5 if value.getvalue()[0] == 0 else 10)
                record: Any = fastavro.schemaless_reader(
                    value, schema_of(brokers, schemas, topic, frame), None
                )
                apply(copy, topic, record, composite_key)
                starts[message.partition() or 0] = (message.offset() or 0) + 1
            copy.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", [(topic, *at) for at in starts.items()])
            copy.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
