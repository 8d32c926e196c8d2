"""ClickHouse's Kafka engine, embedded as chDB."""

from pathlib import Path

from readers import rows
from readers.compare import judge
from readers.environments import python_with
from readers.jobs import JOBS, run_job
from readers.plant import Plant, topic

_VERSION = "26.11.1"
_TYPES = {
    "TIMESTAMP": "DateTime64(3, 'UTC')",
    "BOOL": "Bool",
    "TINYINT": "Int8",
    "SMALLINT": "Int16",
    "INT": "Int32",
    "BIGINT": "Int64",
    "TINYINT UNSIGNED": "UInt8",
    "SMALLINT UNSIGNED": "UInt16",
    "INT UNSIGNED": "UInt32",
    "BIGINT UNSIGNED": "Decimal(20, 0)",
    "FLOAT": "Float32",
    "DOUBLE": "Float64",
    **dict.fromkeys(("VARCHAR", "NCHAR", "VARBINARY", "GEOMETRY"), "String"),
}


def trial(plant: Plant) -> bool:
    python = python_with("chdb==4.6.0", f"chdb-core=={_VERSION}")
    with plant.mirrored({"avro": {}}) as database:
        name = topic(database, "avro")
    fields = (f"{field} Nullable({_TYPES.get(rows.kind(field), kind)})" for field, kind in rows.TYPES.items())
    source = f"""CREATE TABLE source ({", ".join(fields)}) ENGINE = Kafka SETTINGS
        kafka_broker_list = '{plant.brokers}', kafka_topic_list = '{name}', kafka_group_name = '{name}',
        kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '{plant.registry_url}',
        input_format_avro_allow_missing_fields = 1"""
    command: list[str | Path] = [python, JOBS / "clickhouse_job.py", source, str(len(rows.ROWS))]
    return judge(f"ClickHouse, chDB {_VERSION}", rows.ROWS, run_job(command, plant.folder("clickhouse")))
