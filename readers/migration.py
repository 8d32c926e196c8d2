"""The bridge replaces TDengine's connector, while a writer writes and one consumer reads."""

import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer

from bridge.devstack.admin import Admin
from bridge.devstack.bridge_process import BridgeProcess, command
from chaos.rig import TrialError, running, say, wait_for
from readers import connect, rows
from readers.compare import report
from readers.plant import Plant
from readers.source_connector import configured, source_topic

# The connector has a TMQ topic, and so a position, for each supertable.
_STABLES = ("turbines", "pumps")
_TABLES = 8
_ROWS_A_PHASE = 2000


def trial(plant: Plant, plugin: Path) -> bool:
    written: list[bytes] = []
    read: list[bytes] = []
    folder = plant.folder("migration")
    config = folder / "bridge.yaml"
    with (
        plant.database(vgroups=2) as database,
        configured(plant.url, plant.folder("source"), database, "line", _STABLES) as source,
    ):
        shape = "(ts TIMESTAMP, v FLOAT, n BIGINT) TAGS (unit VARCHAR(9), rated INT)"
        plant.execute(database, *(f"CREATE STABLE {stable} {shape}" for stable in _STABLES))
        topics = [source_topic(database, "line", stable) for stable in _STABLES]

        with running(partial(_read, plant, topics, read)), ExitStack() as writer:
            writer.enter_context(running(partial(_write, plant, database, written)))
            with connect.Worker(folder, plant.brokers, [plugin], [source]) as worker:
                worker.wait_until(lambda: len(read) > _ROWS_A_PHASE, 300)
                services = ("--kafka", plant.brokers, "--redis", plant.redis_url)
                _run(config, "init", "--from-connector", str(source), "--name", database, *services)
                worker.stop()
            by_connector = sum(len(plant.values(topic)) for topic in topics)
            _run(config, "offsets", "import", "--from-group", "line", "--yes")
            with BridgeProcess(config) as bridge:
                goal = len(written) + _ROWS_A_PHASE
                bridge.process.wait_until(lambda: len(read) > goal, 300)
                writer.close()
                # A missing row is the verdict's to report.
                with suppress(TrialError):
                    wait_for(lambda: set(written) <= set(read), "the last rows", 60)
                bridge.terminate()
            in_kafka = sum(len(plant.values(topic)) for topic in topics)
            wait_for(lambda: len(read) >= in_kafka, "the consumer to reach the end")
    missing, foreign = set(written) - set(read), set(read) - set(written)
    counts = f"{by_connector:,} records from the connector and {len(read) - by_connector:,} from the bridge"
    repeated = len(read) - len(set(read))
    return report(
        f"Migration: {len(written):,} rows, {counts}, {len(missing)} missing, {repeated} repeated",
        [f"{line!r} is missing" for line in missing] + [f"{line!r} was never written" for line in foreign],
    )


def _run(config: Path, *arguments: str) -> None:
    result = command(config, *arguments)
    say(f"tmq-bridge {' '.join(arguments)}\n{result.stdout}{result.stderr}")
    if result.returncode:
        raise TrialError(f"tmq-bridge {arguments[0]} exited with {result.returncode}")


def _write(plant: Plant, database: str, written: list[bytes], stop: threading.Event) -> None:
    """Notes each row as the line that the connector's consumers expect."""
    with Admin(plant.url) as admin:
        admin.execute(f"USE {database}")
        while not stop.wait(0.05):
            for stable in _STABLES:
                inserts = []
                for table in range(_TABLES):
                    n = len(written)
                    values = f"TAGS ('T{table}', 3600) VALUES ({rows.START + n}, {n % 100}.5, {n})"
                    inserts.append(f"{stable}_{table} USING {stable} {values}")
                    line = f'{stable},unit="T{table}",rated=3600 v={n % 100}.5f32,n={n}i64 {rows.START + n}'
                    written.append(line.encode())
                admin.execute(f"INSERT INTO {' '.join(inserts)}")


def _read(plant: Plant, topics: list[str], read: list[bytes], stop: threading.Event) -> None:
    settings = {
        "bootstrap.servers": plant.brokers,
        "group.id": topics[0],
        "auto.offset.reset": "earliest",
        # Java's default, which the connector gave nobody a reason to change.
        "isolation.level": "read_uncommitted",
        "topic.metadata.refresh.interval.ms": 1000,
        "log_level": 0,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe(topics)
        while not stop.is_set():
            read += [message.value() or b"" for message in consumer.consume(1000, 0.2) if not message.error()]
