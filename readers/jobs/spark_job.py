"""Arguments: the brokers, the topic, its Avro schema, and the class path of Spark's modules."""

import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions  # type: ignore[import-not-found]
from pyspark.sql.avro.functions import from_avro  # type: ignore[import-not-found]

brokers, topic, schema, jars = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.driver.extraClassPath", jars)
    .config("spark.driver.extraJavaOptions", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.local.dir", str(Path.cwd()))
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.ui.enabled", "false")
    .getOrCreate()
)
records = (
    spark.read.format("kafka")
    .option("kafka.bootstrap.servers", brokers)
    .option("kafka.isolation.level", "read_committed")
    .option("subscribe", topic)
    .load()
)
# The first five bytes name the writer's schema.
rows = records.select(from_avro(functions.expr("substring(value, 6)"), schema).alias("row")).select("row.*")
rows = rows.withColumns({name: functions.hex(name) for name, kind in rows.dtypes if kind == "binary"})
Path("rows.json").write_text("\n".join(rows.toJSON().collect()), encoding="utf-8")
spark.stop()
