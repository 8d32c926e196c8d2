"""Builds each mapping's ports from the settings."""

import logging

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.history.copier import SqlCopier, check_copyable
from bridge.kafka.cluster import Cluster
from bridge.kafka.log import KafkaLog
from bridge.kafka.registry import Registry
from bridge.kafka.schemas_topic import SchemasTopic
from bridge.kafka.state_topic import StateTopic
from bridge.kafka.topics import DataTopics
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converter, Converters, Copier, Source, Topic
from bridge.offsets.connection import Connection
from bridge.offsets.store import RedisOffsets
from bridge.records.conversion import Conversion
from bridge.records.converter import RowConverter
from bridge.records.names import shares_topics
from bridge.records.publisher import Publisher
from bridge.tdengine.connect import open_catalog, open_source

log = logging.getLogger(__name__)

TAG_CHANGE_WARNING = (
    "After ALTER TABLE ... SET TAG, TDengine 3.3.7.5 leaves that table's rows out of a database topic, with "
    "no error. Where tag values change, mirror each supertable through a topic of its own."
)


class Services:
    """What a process's mappings share. Nothing connects before its first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cluster = Cluster(settings.kafka)
        self.checkpoints = StateTopic(self.cluster, settings, settings.checkpoint_topic)
        self.schemas = StateTopic(self.cluster, settings, settings.schemas_topic)
        self.redis = Connection(settings.redis)


class Wiring:
    """One mapping's adapters, and its `Upstream`."""

    def __init__(self, services: Services, mapping: MappingSettings) -> None:
        self.services = services
        self.settings = settings = services.settings
        self.mapping = mapping
        self.group = settings.tmq_group(mapping)
        self.catalog = open_catalog(settings.tdengine)
        self.topics = DataTopics(services.cluster, settings, mapping)
        self.log = KafkaLog(services.cluster, settings, mapping.name, services.checkpoints, self.topics)
        self.offsets = RedisOffsets(services.redis, mapping.tmq_topic, self.group)
        self._warned = False

    @property
    def policy(self) -> Policy:
        mapping = self.mapping
        return Policy(
            name=mapping.name,
            start=mapping.start,
            on_gap=mapping.on_gap,
            gap_window_s=mapping.gap_window_s,
            history_rows_per_s=mapping.history_rows_per_s,
            commit_interval_s=mapping.commit_interval_ms / 1000,
            commit_bytes=mapping.commit_bytes,
            queue_bytes=mapping.queue_bytes,
        )

    def topic(self) -> Topic:
        return self.catalog.topic(self.mapping.tmq_topic)

    def subscribe(self, topic: Topic) -> Source:
        return self.join(topic, self.group, query=topic.kind == "query")

    def join(self, topic: Topic, group: str, query: bool = False) -> Source:
        # A group that had no member when one of its vgroups was split never takes one again.
        if self.catalog.group_vgroups(topic.name, group) - set(topic.vgroups):
            self.catalog.drop_group(topic.name, group, force=True)
        return open_source(self.settings.tdengine, topic.name, group, query)

    def drop_group(self, topic: Topic) -> None:
        self.catalog.drop_group(topic.name, self.group, force=True)

    def converters(self, topic: Topic) -> Converters:
        if topic.kind == "database" and not self._warned:
            self._warned = True
            log.warning("%s: %s", self.mapping.name, TAG_CHANGE_WARNING)
        return _Converters(self, topic)

    def schema_store(self, topic: Topic, read_only: bool = False) -> Registry | SchemasTopic:
        mapping, registry = self.mapping, self.settings.schema_registry
        # JSON has no use for a registry, but its field names must be agreed on too.
        if registry is None or mapping.format == "json":
            return SchemasTopic(self.settings.kafka, self.services.schemas, read_only)
        default = "topic_record_name" if shares_topics(mapping, topic) else "topic_name"
        return Registry(registry, mapping.subject_strategy or default, mapping.auto_register)

    def close(self) -> None:
        self.catalog.close()


class _Converters:
    def __init__(self, wiring: Wiring, topic: Topic) -> None:
        settings, mapping = wiring.settings, wiring.mapping
        if mapping.start == "history" or mapping.on_gap == "backfill":
            check_copyable(topic)
        self._tdengine = settings.tdengine
        self._shared = Conversion(
            site=settings.name,
            mapping=mapping,
            topic=topic,
            dead_letter_topic=settings.dead_letter_topic(mapping),
            catalog=wiring.catalog,
            destinations=wiring.topics,
            publisher=Publisher(wiring.schema_store(topic)),
        )

    def converter(self, vgroup: int) -> Converter:
        # What stopped the last converter may have been put right in the registry.
        self._shared.publisher.forget()
        return RowConverter(self._shared, vgroup)

    def copier(self, vgroup: int) -> Copier:
        return SqlCopier(self._shared, open_catalog(self._tdengine), vgroup)
