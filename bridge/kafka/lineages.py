"""The names that columns and tags have had, kept in the checkpoint topic."""

from collections.abc import Collection, Mapping

from bridge.kafka.state_topic import StateTopic


class KafkaLineages:
    """A `LineageStore` that is safe to share between threads. With `read_only`, writes stay in memory.

    Its keys name no mapping, so a mapping that is renamed or made again still knows the former names.
    """

    def __init__(self, topic: StateTopic, database: str, read_only: bool = False) -> None:
        self._topic = topic
        self._database = database
        self._read_only = read_only
        self._unwritten: dict[str, bytes] = {}

    def read(self, tables: Collection[str]) -> dict[str, bytes]:
        values = self._topic.values()
        stored = {table: values[key] for table in tables if (key := self._key(table)) in values}
        return stored | self._unwritten

    def write(self, values: Mapping[str, bytes]) -> None:
        if self._read_only:
            self._unwritten.update(values)
        else:
            self._topic.ensure()
            self._topic.write({self._key(table): value for table, value in values.items()})

    def _key(self, table: str) -> bytes:
        return f"{self._database}.{table}/columns".encode(errors="replace")
