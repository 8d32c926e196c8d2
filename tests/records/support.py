"""A converter and a copier with Kafka's side in memory, and a reader that knows only fastavro."""

import io
import json
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import fastavro

from bridge.config.mapping import MappingSettings
from bridge.mirror.holes import Hole
from bridge.output.destinations import Limits
from bridge.output.schemas import Version
from bridge.records.context import MappingContext
from bridge.records.converter import RowConverter
from bridge.records.publisher import Publisher
from bridge.repair.chunked import Means
from bridge.repair.holes import HoleRepair
from tests.support.tdengine import unique

T0 = 1_700_000_000_000
DEAD_LETTERS = "dead-letters"
FRAME_BYTES = 5
METERS = "CREATE STABLE m (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)"


@dataclass
class Read:
    topic: str
    key: bytes | None
    value: object
    headers: dict
    timestamp: int
    raw: bytes
    schema: dict | None


class Kafka:
    """A `SchemaStore` and `Destinations`."""

    def __init__(self, limits=None):
        self.limits = limits or Limits()
        self.schemas = []
        self.versions = defaultdict(list)
        self._parsed = []
        self._lock = threading.Lock()

    def history(self, topic, record):
        return list(self.versions[topic, record])

    def publish(self, topic, record, schema):
        with self._lock:
            return self._publish(topic, record, schema)

    def _publish(self, topic, record, schema):
        text = json.dumps(schema)
        version = Version(json.loads(text), len(self.schemas).to_bytes(FRAME_BYTES, "big"))
        self.schemas.append(version.schema)
        # Times stay counts: `datetime` has neither their range nor their nanoseconds.
        self._parsed.append(fastavro.parse_schema(json.loads(text.replace('"timestamp-', '"count-'))))
        self.versions[topic, record].append(version)
        return version

    def for_rows(self, topic):
        return self.limits

    for_notes = for_rows

    def read(self, output):
        return [self._read(record, batch.headers) for batch in output.batches for record in batch.records]

    def _read(self, record, headers):
        topic, key, raw, timestamp = record
        headers = {name: text.decode() if isinstance(text, bytes) else text for name, text in headers}
        schema = None
        if headers.get("tmq.part", "1/1") != "1/1":
            value = None
        elif raw.startswith(b"{"):
            value = json.loads(raw, parse_constant=_refuse)
        elif not raw.startswith(b"\0"):
            value = raw.decode()
        else:
            number, stream = int.from_bytes(raw[:FRAME_BYTES], "big"), io.BytesIO(raw[FRAME_BYTES:])
            schema, value = self.schemas[number], fastavro.schemaless_reader(stream, self._parsed[number])
            assert stream.read() == b""
        return Read(topic, key, value, headers, timestamp, raw, schema)


def _refuse(word):
    raise AssertionError(f"{word} is not JSON")


class CountingCatalog:
    def __init__(self, catalog):
        self._catalog = catalog
        self.calls = Counter()

    def __getattr__(self, name):
        self.calls[name] += 1
        return getattr(self._catalog, name)


class Mirror:
    """One mapping. It subscribes when it is first asked for live rows."""

    def __init__(self, server, topic, kafka=None, site="plant", **settings):
        self.server = server
        self.kafka = kafka or Kafka()
        self.catalog = CountingCatalog(server.catalog())
        self.topic = self.catalog.topic(topic)
        mapping = MappingSettings(tmq_topic=topic, **settings)
        self.context = MappingContext(
            site,
            mapping,
            self.topic,
            DEAD_LETTERS,
            self.catalog,
            self.kafka,
            Publisher(self.kafka),
        )
        self.reads = topic
        """The TMQ topic that the messages come from."""
        if self.context.reads_database:
            self.reads = server.topic(f"DATABASE {self.topic.database}", True)
        self._source = None
        self._positions = {}
        self.restart()

    def restart(self):
        """New converters go on from the same positions."""
        self.converters = {vgroup: RowConverter(self.context, vgroup) for vgroup in self.topic.vgroups}

    def resubscribe(self):
        """A new consumer group goes on from the same positions."""
        self._source = self.server.source(self.reads, unique("g"))
        self._source.assignment()
        for vgroup, position in self._positions.items():
            assert self._source.seek(vgroup, position)

    def convert(self, message):
        converter = self.converters.get(message.vgroup) or self.converters[self.topic.vgroups[0]]
        return self.kafka.read(converter.convert(message))

    def messages(self):
        self._source = self._source or self.server.source(self.reads, f"g{id(self)}")
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            if message := self._source.poll(0.05):
                self._positions[message.vgroup] = message.end
                yield message
        raise AssertionError("the stream ended too early")

    def next_rows(self):
        """The next message that has rows, not converted. Those before it are."""
        messages = self.messages()
        while not (message := next(messages)).payload:
            self.convert(message)
        return message

    def live(self, count):
        """The next messages' records: at least so many."""
        records, messages = [], self.messages()
        while len(records) < count:
            records += self.convert(next(messages))
        return records

    def values(self, count):
        return [record.value for record in self.live(count)]

    def repair(self, hole, vgroup=None, catalog=None):
        """With no journal, so that it sends every row of the hole."""
        catalog = catalog or self.server.catalog()
        return HoleRepair(
            Means(self.context, vgroup or self.topic.vgroups[0], lambda: catalog, None, time), hole
        )

    def chunks(self, vgroup=None, restart=False, **request):
        """With `restart`, each chunk comes from a new repair."""
        repair = self.repair(Hole(**{"cause": "backfill"} | request), vgroup)
        for _ in range(2000):
            chunk = next_chunk(repair)
            yield chunk
            if chunk.is_last:
                return
            if restart:
                repair.close()
                repair = self.repair(chunk.rest, vgroup)
        raise AssertionError("the copy does not end")

    def read(self, chunks):
        return [record for chunk in chunks for record in self.kafka.read(chunk.output)]

    def history(self, **request):
        return [r for vgroup in self.topic.vgroups for r in self.read(self.chunks(vgroup, **request))]


def next_chunk(repair):
    assert repair.read([])
    return repair.finish([])


def meters(server, *statements, definition="STABLE m", table=METERS, vgroups=1, with_meta=False, **settings):
    """A new database with one table, a topic, then these statements."""
    database = server.database(vgroups)
    server.execute(table)
    topic = server.topic(definition.format(database=database), with_meta)
    server.execute(*statements)
    return Mirror(server, topic, **settings)


def insert(table, *rows, columns="", tags="1", stable="m"):
    """Each row is its time after `T0` and the SQL of its other values."""
    values = " ".join(f"({T0 + at}, {rest})" for at, rest in rows)
    using = f"USING {stable} TAGS ({tags})" if stable else ""
    return f"INSERT INTO {table} {using} {columns and f'(ts, {columns})'} VALUES {values}"


def pick(values, *names):
    return [tuple(value.get(name) for name in names) if names[1:] else value[names[0]] for value in values]


def field_types(schema):
    return {field["name"]: field["type"] for field in schema["fields"]}
