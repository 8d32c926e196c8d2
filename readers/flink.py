"""Flink SQL with `avro-confluent`, on a database in microseconds that is mirrored in milliseconds."""

from pathlib import Path

from bridge.devstack.cache import cached
from bridge.devstack.maven import run_goal
from readers import rows
from readers.compare import judge
from readers.java import java
from readers.jobs import JOBS, run_job
from readers.plant import Plant, topic

_VERSION = "1.20.0"
_MODULES = (
    f"flink-clients:{_VERSION}",
    f"flink-table-api-java-bridge:{_VERSION}",
    f"flink-table-planner-loader:{_VERSION}",
    f"flink-table-runtime:{_VERSION}",
    f"flink-connector-base:{_VERSION}",
    "flink-connector-kafka:3.3.0-1.20",
    f"flink-sql-avro-confluent-registry:{_VERSION}",
)
_TYPES = {
    "TIMESTAMP": "TIMESTAMP(3)",
    "BOOL": "BOOLEAN",
    "INT UNSIGNED": "BIGINT",
    "BIGINT UNSIGNED": "DECIMAL(20,0)",
    **dict.fromkeys(("TINYINT", "SMALLINT", "TINYINT UNSIGNED", "SMALLINT UNSIGNED"), "INT"),
    **dict.fromkeys(("VARCHAR", "NCHAR"), "STRING"),
    **dict.fromkeys(("VARBINARY", "GEOMETRY"), "BYTES"),
}


def trial(plant: Plant) -> bool:
    jars = cached(f"flink-{_VERSION}", _fetch)
    with plant.mirrored({"avro": {"timestamp_unit": "ms", "truncate_timestamps": True}}, 789) as database:
        name = topic(database, "avro")
    fields = (f"`{field}` {_TYPES.get(rows.kind(field), kind)}" for field, kind in rows.TYPES.items())
    source = f"""CREATE TABLE source ({", ".join(fields)}) WITH (
        'connector' = 'kafka', 'topic' = '{name}', 'properties.bootstrap.servers' = '{plant.brokers}',
        'properties.isolation.level' = 'read_committed',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
        'format' = 'avro-confluent', 'avro-confluent.url' = '{plant.registry_url}')"""
    folder = plant.folder("flink")
    opens = (f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "util"))
    decoded = run_job(java(folder, *opens, "-cp", jars / "*", JOBS / "FlinkJob.java", source), folder)
    return judge(f"Flink {_VERSION}", rows.ROWS, decoded)


def _fetch(work: Path) -> None:
    """`maven.jars` names its folder after all the modules, which is too long here."""
    modules = tuple(f"org.apache.flink:{module}" for module in _MODULES)
    run_goal(work, modules, "copy-dependencies", "-DincludeScope=runtime")
