"""The bridge's own conversion without its process, so that a test decides what reaches Kafka, and when."""

import json
from typing import NamedTuple

from confluent_kafka import Producer

from bridge.config.load import load_settings
from bridge.devstack.bridge_process import command, write_config
from bridge.mirror.holes import Hole
from bridge.records.emitter import Emitter
from bridge.records.event_records import event_records
from bridge.records.events import surplus_details, surplus_event
from bridge.service.wiring import Services, Wiring
from tests.source.reading import next_message

T0 = 1_700_000_000_000
METERS = "CREATE STABLE m (ts TIMESTAMP, v INT, s VARCHAR(16)) TAGS (g INT)"
NO_DIFFERENCE = {"missing": 0, "extra": 0, "repeated": 0, "different": 0, "unreadable": 0}


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: list
    timestamp: int


class Mirror:
    def __init__(self, name, folder, tdengine, kafka, redis):
        self.name = name
        self.kafka_topic = f"{name}.rows"
        self.path = folder / "bridge.yaml"
        self.execute = tdengine.execute
        self.tdengine = tdengine
        self.config = {
            "name": name,
            "tdengine": {"url": tdengine.url},
            "kafka": {"bootstrap_servers": kafka.bootstrap_servers},
            "redis": {"url": redis.url},
        }
        self._properties = kafka.admin_properties | {"partitioner": "murmur2_random"}
        self._wiring = self._source = self._producer = None

    def meters(self, definition="STABLE m", with_meta=False, vgroups=1, **settings):
        self.database = self.tdengine.database(vgroups)
        self.execute(METERS)
        self.map(definition.format(database=self.database), with_meta, **settings)

    def map(self, definition, with_meta=False, **settings):
        mapping = {"name": "m", "tmq_topic": self.tdengine.topic(definition, with_meta)}
        self.config["mappings"] = [mapping | {"kafka_topic": self.kafka_topic} | settings]
        loaded = load_settings(write_config(self.path, self.config))
        self._wiring = Wiring(Services(loaded), loaded.mappings[0])
        self._topic = self._wiring.topic()
        self._converters = self._wiring.ports(observer=None).converters(self._topic)
        self._by_vgroup = {vgroup: self._converters.converter(vgroup) for vgroup in self._topic.vgroups}

    def write(self, numbers, table="d1", value="{n}, 's{n}'"):
        rows = " ".join(f"({T0 + n}, {value.format(n=n)})" for n in numbers)
        self.execute(f"INSERT INTO {table} USING m TAGS (1) VALUES {rows}")

    def take(self, rows):
        """The records of the next rows, which are not sent."""
        self._source = self._source or self.tdengine.source(self._wiring.upstream.route(self._topic).rows)
        records = []
        while rows > 0:
            message = next_message(self._source)
            output = self._by_vgroup[message.vgroup].convert(message)
            records += _records(output)
            rows -= output.rows + output.dead_letters
        assert rows == 0
        return records

    def send(self, records, commit=True):
        if self._producer is None:
            self._producer = Producer(
                self._properties | {"transactional.id": self.name, "retry.backoff.ms": 5}
            )
            self._producer.init_transactions(60)
        self._producer.begin_transaction()
        for topic, key, value, headers, timestamp in records:
            self._producer.produce(
                topic, value, key, headers=headers, timestamp=timestamp, partition=-1 if key else 0
            )
        assert self._producer.flush(60) == 0
        (self._producer.commit_transaction if commit else self._producer.abort_transaction)(60)

    def carry(self, rows):
        records = self.take(rows)
        self.send(records)
        return records

    def backfill(self):
        self.send(list(self.copied()))

    def copied(self):
        for vgroup in self._topic.vgroups:
            repair, chunk = self._converters.repairer(vgroup, has_journal=False).begin(Hole("backfill")), None
            while not (chunk and chunk.is_last):
                repair.read([])
                chunk = repair.finish([])
                yield from _records(chunk.output)
            repair.close()

    def report_surplus(self, table, times):
        """In both of the ways that the audit has."""
        context, vgroup = self._converters.context, self._topic.vgroups[0]
        source = f"{self.name}/{self._topic.name}/{vgroup}/audit"
        event = surplus_event(table, times)
        output = event_records(context, context.mapping.meta_topic, [event], vgroup, 9, source)
        letter = {"kind": "surplus", "table": table} | surplus_details(times)
        output.batches += Emitter(context).letters(source, source, letter)
        self.send(_records(output))

    def run(self, *options):
        done = command(self.path, "verify", "m", *options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def verify(self, *options):
        done = self.run("--json", *options)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == (report["result"] not in ("match", "partial"))
        return report

    def shows(self, *options, **expected):
        """Checks every count of a report: those that are not named must be zero."""
        report = self.verify(*options)
        counts = {name: report[name] for name in (*NO_DIFFERENCE, "verified", "deleted")} | report[
            "not_judged"
        ]
        assert {name: count for name, count in counts.items() if count} == expected, report["findings"]
        return report

    def close(self):
        if self._wiring:
            self._wiring.close()
        # Their clients would go on calling a broker that the session has stopped.
        self._wiring = self._converters = self._by_vgroup = self._producer = None


def finding(report, kind):
    (found,) = [finding for finding in report["findings"] if finding["kind"] == kind]
    return found


def _records(output):
    return [
        Record(topic, key, value, batch.headers, timestamp)
        for batch in output.batches
        for topic, key, value, timestamp in batch.records
    ]
