"""A backlog on one vgroup: the bridge beside TDengine's own Kafka connector. They take turns."""

import tempfile
import uuid
from pathlib import Path

from bench.measure import Cost, against, figures, print_gain, ratios
from bench.shapes import BULK, FLEET
from bench.stage import Database, Stage, WrongOutputError
from readers import connect
from readers.source_connector import configured, source_topic

_LEAST_RATES = {BULK.scaled(rows=3): 5, FLEET: 2.5}
_LEAST_SAVING = 10
# The connector gets no pause between polls, the bridge's compression and batches, and a JVM at full speed.
_TUNING = {
    "poll.interval.ms": "1",
    "producer.override.compression.type": "lz4",
    "producer.override.batch.size": "1000000",
    "producer.override.linger.ms": "50",
    "producer.override.buffer.memory": str(128 << 20),
}
_JVM = ["-XX:TieredStopAtLevel=4", "-Xms3g", "-Xmx3g", "-Xmn2g"]


def connector(stage: Stage) -> bool:
    met = []
    for shape, least_rate in _LEAST_RATES.items():
        with stage.database(shape.scaled(rows=stage.scale), 1) as database:
            turns = [(_ours(stage, database), _theirs(stage, database)) for _ in range(stage.repeats)]
        rates, cpu, peaks = (figures(turns, name) for name in ("rows_per_s", "cpu_us", "peak_mb"))
        savings, case = [1 / ratio for ratio in ratios(cpu)], f"against the connector, {shape.name}"
        used = f"{against(cpu, '.2f')} µs; peak {against(peaks, ',.0f')} MB"
        met += [
            print_gain(f"Rows/s {case}", ratios(rates), least_rate, "times", against(rates, ",.0f")),
            print_gain(f"CPU a row {case}", savings, _LEAST_SAVING, "times less", used),
        ]
    return all(met)


def _ours(stage: Stage, database: Database) -> Cost:
    with stage.topic() as topic:
        cost = stage.flowing_mirror(database, topic)
        stage.check(database.shape, [topic], database.shape.rows)
        return cost


def _theirs(stage: Stage, database: Database) -> Cost:
    """Over JNI if there is a native URL, which is its faster transport."""
    url, name = stage.urls.get("native", stage.url), f"c{uuid.uuid4().hex[:8]}"
    folder, plugins = Path(tempfile.mkdtemp(dir=stage.folder)), [stage.connector] if stage.connector else []
    with (
        stage.topic(source_topic(database.name, name, "m")) as topic,
        configured(url, folder, database.name, name, ["m"], _TUNING) as source,
        connect.Worker(folder, stage.kafka.bootstrap_servers, plugins, [source], _JVM) as worker,
    ):
        cost = stage.flow(worker, topic, database.shape.rows)
        worker.stop()
        if (count := stage.reader.count_offsets(topic)) != database.shape.rows:
            raise WrongOutputError(f"The connector sent {count:,} records for {database.shape.rows:,} rows")
        return cost
