"""Spark's `from_avro` with one fixed schema, from before the supertable gained a column."""

import os

from confluent_kafka.schema_registry import SchemaRegistryClient

from bridge.devstack import maven
from bridge.devstack.process import LOOPBACK
from readers import rows
from readers.compare import judge, without
from readers.environments import python_with
from readers.jobs import JOBS, run_job
from readers.plant import Plant, topic

_VERSION = "3.5.3"
_MODULES = [f"org.apache.spark:{name}_2.12:{_VERSION}" for name in ("spark-sql-kafka-0-10", "spark-avro")]
# pyspark brings the rest.
_NEEDED = ("spark-", "kafka-clients-", "commons-pool2-")


def trial(plant: Plant) -> bool:
    python = python_with(f"pyspark=={_VERSION}")
    jars = os.pathsep.join(
        str(jar) for jar in maven.jars(*_MODULES).iterdir() if jar.name.startswith(_NEEDED)
    )
    with (
        plant.mirrored({"avro": {}}) as database,
        SchemaRegistryClient({"url": plant.registry_url}) as registry,
    ):
        name = topic(database, "avro")
        schema = str(registry.get_version(f"{name}-value", 1).schema.schema_str)
    decoded = run_job(
        [python, JOBS / "spark_job.py", plant.brokers, name, schema, jars],
        plant.folder("spark"),
        {"PYSPARK_PYTHON": str(python), "SPARK_LOCAL_IP": LOOPBACK},
    )
    return judge(f"Spark {_VERSION}", without(rows.ROWS, *rows.ADDED), without(decoded, "_unset"))
