"""Kafka Connect with Debezium's JDBC sink, which upserts a whole database into PostgreSQL."""

import re
import time

from bridge.devstack import maven
from bridge.devstack.process import LOOPBACK
from chaos.rig import TrialError, say
from readers import connect, rows
from readers.compare import judge, without
from readers.plant import Plant, topic
from readers.postgres import USER, Postgres

SINK = "io.debezium:debezium-connector-jdbc:3.3.1.Final"
_CONVERTER = "io.apicurio:apicurio-registry-utils-converter:2.6.2.Final"
# A schemaless insert calls the timestamp `_ts`, and the sink has one key for all its topics.
_MAPPING = {"on_partial": "fill", "timestamp_name": "ts"}
_MAPPINGS = {"json": _MAPPING | {"format": "connect-json"}, "avro": _MAPPING}
_LATE_STABLE = (
    "CREATE STABLE pumps (_ts TIMESTAMP, i32 INT, note VARCHAR(9)) TAGS (unit INT)",
    f"INSERT INTO p1 USING pumps TAGS (1) VALUES ({rows.START}, 1, 'kept')",
    f"INSERT INTO p1 (_ts, i32) VALUES ({rows.START}, 2)",
    f"INSERT INTO p1 VALUES ({rows.START + 1}, 3, 'last')",
)
_PUMPS = [
    {"tbname": "p1", "ts": rows.START, "i32": 2, "note": "kept", "unit": 1},
    {"tbname": "p1", "ts": rows.START + 1, "i32": 3, "note": "last", "unit": 1},
]


def trial(plant: Plant) -> bool:
    plugins = [maven.jars(SINK), maven.jars(_CONVERTER)]
    folder = plant.folder("jdbc")
    with Postgres() as postgres, plant.mirrored(_MAPPINGS) as database:
        say(f"PostgreSQL {postgres.query('SHOW server_version')[0]}")
        sinks = [
            connect.write_properties(folder / f"{name}.properties", _sink(plant, postgres, database, name))
            for name in _MAPPINGS
        ]
        with connect.Worker(folder, plant.brokers, plugins, sinks) as worker:

            def arrived(stable: str, written: list[rows.Row]) -> list[bool]:
                def read(name: str) -> list[rows.Row]:
                    return without(postgres.rows(f"{name}_{stable}"), "_unset")

                def complete(name: str) -> bool:
                    time.sleep(1)
                    if failures := worker.failures(f"{database}-{name}"):
                        raise TrialError(failures[0])
                    return len(read(name)) >= len(written)

                worker.wait_until(lambda: all(map(complete, _MAPPINGS)), 300)
                return [judge(f"JDBC sink, {name}, {stable}", written, read(name)) for name in _MAPPINGS]

            verdicts = arrived("meters", rows.ROWS)
            plant.execute(database, *_LATE_STABLE)
            return all(verdicts + arrived("pumps", _PUMPS))


def _sink(plant: Plant, postgres: Postgres, database: str, mapping: str) -> dict[str, str]:
    topics = re.escape(topic(database, mapping, "")) + "(.*)"
    converters = {
        "json": {"value.converter": "org.apache.kafka.connect.json.JsonConverter"},
        "avro": {
            "value.converter": "io.apicurio.registry.utils.converter.AvroConverter",
            "value.converter.apicurio.registry.url": plant.registry_url.replace("ccompat/v6", "registry/v2"),
            "value.converter.apicurio.registry.as-confluent": "true",
            "value.converter.apicurio.registry.use-id": "contentId",
            "value.converter.apicurio.registry.headers.enabled": "false",
        },
    }
    return converters[mapping] | {
        "name": f"{database}-{mapping}",
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "connection.url": f"jdbc:postgresql://{LOOPBACK}:{postgres.port}/postgres",
        "connection.username": USER,
        "connection.password": "unused",
        "topics.regex": topics,
        "transforms": "table",
        "transforms.table.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.table.regex": topics,
        "transforms.table.replacement": f"{mapping}_$1",
        "insert.mode": "upsert",
        "primary.key.mode": "record_value",
        "primary.key.fields": "tbname,ts",
        "schema.evolution": "basic",
        "key.converter": connect.STRINGS,
        "consumer.override.isolation.level": "read_committed",
        "consumer.override.metadata.max.age.ms": "5000",
    }
