"""The topics that `backfill --to-topic` writes to."""

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import StopError
from bridge.kafka.cluster import Cluster
from bridge.kafka.table_topics import TableTopicCap
from bridge.kafka.topics import DataTopics
from bridge.output.destinations import Limits


class ExportTopics:
    """`Destinations` for `target`, which is a mapping with the export's template as its `kafka_topic`.

    They are not put on record with the mapping's own topics, so their owner may delete them.
    """

    def __init__(
        self, own: DataTopics, cluster: Cluster, settings: Settings, target: MappingSettings
    ) -> None:
        self._own = own
        self._settings = settings
        self._cap = TableTopicCap(cluster, settings.name, target)

    def for_rows(self, topic: str) -> Limits:
        if topic in self._settings.topics_without_rows or topic in self._own.deletions.topics():
            raise StopError(
                f"The Kafka topic {topic} is one of the bridge's own, and can take no copy. End the copy "
                "with `tmq-bridge backfill MAPPING --cancel --to-topic TOPIC`, and choose another name."
            )
        self._cap.admit(topic)
        return self._own.for_unrecorded_rows(topic)

    def for_notes(self, topic: str) -> Limits:
        return self._own.for_notes(topic)
