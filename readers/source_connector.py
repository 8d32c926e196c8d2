"""TDengine's own source connector, from a folder of jars that the user has built."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from bridge.devstack.admin import Admin
from readers import connect


def source_topic(database: str, name: str, stable: str) -> str:
    """In Kafka and in TMQ."""
    return f"{name}-{database}-{stable}"


@contextmanager
def configured(
    url: str,
    folder: Path,
    database: str,
    name: str,
    stables: Sequence[str],
    extra: Mapping[str, str] | None = None,
) -> Iterator[Path]:
    """Gives the properties of a connector whose group and topics are named after it. Drops its TMQ topics."""
    server = urlsplit(url)
    keys = {
        "name": name,
        "connector.class": "com.taosdata.kafka.connect.source.TDengineSourceConnector",
        # A task for each supertable, so that one that fails leaves the others running.
        "tasks.max": str(len(stables)),
        "connection.url": f"jdbc:{'TAOS' if server.scheme == 'taos' else 'TAOS-RS'}://{server.netloc}",
        "connection.database": database,
        "topic.prefix": name,
        "poll.interval.ms": "1000",
        "read.method": "subscription",
        "subscription.group.id": name,
        "subscription.from": "earliest",
        "value.converter": connect.STRINGS,
        "topic.creation.default.replication.factor": "1",
        "topic.creation.default.partitions": "1",
        **(extra or {}),
    }
    try:
        yield connect.write_properties(folder / "source.properties", keys)
    finally:
        with Admin(url) as admin:
            for stable in stables:
                admin.drop_topic(source_topic(database, name, stable))
