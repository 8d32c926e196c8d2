"""Which columns and tags the bridge leaves out of a table. `verify` neither reads nor shows those."""

from collections.abc import Sequence

from bridge.columns.choice import Choice, Choices
from bridge.columns.lineage import Declared
from bridge.columns.patterns import TablePatterns
from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.kafka.cluster import Cluster
from bridge.kafka.lineages import KafkaLineages
from bridge.kafka.state_topic import StateTopic


class TableChoices:
    """Reads the former names that the bridge has stored, and changes none."""

    def __init__(self, settings: Settings, mapping: MappingSettings, database: str) -> None:
        self._columns = mapping.columns
        checkpoints = StateTopic(Cluster(settings.kafka), settings, settings.checkpoint_topic)
        self._described: dict[str, Sequence[Declared]] = {}
        store = KafkaLineages(checkpoints, database, read_only=True)
        self._choices = Choices(mapping.columns, store, self._described.__getitem__)

    def of_table(self, table: str, declared: Sequence[Declared]) -> Choice:
        self._described[table] = declared
        return self._choices.learn([table])[table]

    def of_query(self, table: str, names: Sequence[str]) -> Choice:
        return Choice(TablePatterns.of(self._columns, table, names))
