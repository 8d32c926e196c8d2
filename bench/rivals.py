"""What the bridge is measured against. Each runs in a process of its own."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from json import dumps
from multiprocessing import get_context
from typing import Any
from urllib.parse import urlsplit

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from bench.measure import Cost, memory_mb
from bench.shapes import Shape
from bridge.blocks.scan import scan_payload
from bridge.config.services import KafkaSettings
from bridge.config.tdengine import TDengineSettings
from bridge.kafka.clients import producer_properties
from bridge.service.allocator import tune_allocator
from bridge.tdengine.connect import open_source

_COMMIT_S = 0.5


@dataclass(frozen=True, slots=True)
class Job:
    url: str
    database: str
    shape: Shape
    bootstrap_servers: str
    registry_url: str
    topic: str
    samples: list[tuple[bytes | None, bytes | None]]
    """Keys and values that the bridge made of these rows."""
    limit_s: float


def run(rival: Callable[[Job], Cost], job: Job) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(rival, job).result()


class _Transactions:
    """One producer with the bridge's settings, which commits twice a second."""

    def __init__(self, job: Job) -> None:
        properties = producer_properties(KafkaSettings(bootstrap_servers=job.bootstrap_servers))
        self._started, self._cpu_s = time.monotonic(), time.process_time()
        # Room for a whole transaction, so that the loops need no waiting of their own.
        room = {"queue.buffering.max.messages": 1_000_000, "queue.buffering.max.kbytes": 1 << 20}
        self.producer = Producer(properties | room | {"transactional.id": job.topic})
        self.producer.init_transactions()
        self.producer.begin_transaction()
        self._committed_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def after_message(self) -> None:
        self.producer.poll(0)
        if time.monotonic() - self._committed_at > _COMMIT_S:
            self.producer.commit_transaction()
            self.producer.begin_transaction()
            self._committed_at = time.monotonic()

    def finish(self, rows: int, uncounted_s: float = 0) -> Cost:
        self.producer.commit_transaction()
        return Cost(
            rows, self.seconds, time.process_time() - self._cpu_s - uncounted_s, memory_mb(os.getpid())
        )


def floor(job: Job) -> Cost:
    """Polls the raw payloads, and produces as many ready-made records. Counting their rows is not charged."""
    tune_allocator()
    source = open_source(TDengineSettings(url=job.url), job.database, job.topic, query=job.shape.query)
    out, samples, topic = _Transactions(job), cycle(job.samples), job.topic
    produce: Any = out.producer.produce
    rows, counting_s = 0, 0.0
    while rows < job.shape.rows:
        if message := source.poll(0.1):
            before_s = time.thread_time()
            count = scan_payload(message.payload).rows
            counting_s += time.thread_time() - before_s
            place = f"{topic}/{job.database}/{message.vgroup}/{message.start}-{message.end}"
            headers = [("tmq.source", place.encode())]
            for key, value in islice(samples, count):
                produce(topic, value, key, -1, None, None, 0, headers)
            rows += count
            out.after_message()
    cost = out.finish(rows, counting_s)
    source.close()
    return cost


def obvious(job: Job) -> Cost:
    """taospy's `fetchall`, `AvroSerializer` and `produce`, with the tags read once. It ends at `limit_s`."""
    import taos
    from taos.tmq import Consumer

    address = urlsplit(job.url)
    consumer = Consumer(
        {
            "group.id": job.topic,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": "false",
            "td.connect.ip": address.hostname,
            "td.connect.port": str(address.port),
        }
    )
    consumer.subscribe([job.database])
    result = taos.connect(host=address.hostname, port=address.port).query(
        f"SELECT TAGS tbname, location, feeder FROM {job.database}.m"
    )
    tags = {row["tbname"]: row for row in result.fetch_all_into_dict()}
    serialize, names = _serializer(job), ["ts", *job.shape.avro_types()]
    names = ["tbname", *names, "location", "feeder"] if job.shape.query else names
    out, context, rows = _Transactions(job), SerializationContext(job.topic, MessageField.VALUE), 0
    while rows < job.shape.rows and out.seconds < job.limit_s:
        if message := consumer.poll(0.1):
            headers: Any = [("tmq.source", f"{job.topic}/{job.database}/{message.offset()}")]
            for block in message.value():
                constants = {} if job.shape.query else tags[block.table()]
                for row in block.fetchall():
                    record = dict(zip(names, row, strict=True), **constants)
                    out.producer.produce(
                        job.topic, serialize(record, context), record["tbname"], headers=headers
                    )
                    rows += 1
            out.after_message()
    cost = out.finish(rows)
    # taospy frees a message when it is collected, which fails at the interpreter's exit.
    message = None
    consumer.close()
    return cost


def _serializer(job: Job) -> Any:
    optional = job.shape.avro_types() | {"location": "string", "feeder": "int"}
    fields = [
        {"name": "tbname", "type": "string"},
        {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        *({"name": name, "type": ["null", kind], "default": None} for name, kind in optional.items()),
    ]
    return AvroSerializer(
        SchemaRegistryClient({"url": job.registry_url}),
        dumps({"type": "record", "name": "m", "fields": fields}),
        conf={"subject.name.strategy": topic_subject_name_strategy},
    )
