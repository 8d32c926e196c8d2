"""Builds each mapping's ports from the settings."""

import hashlib
import logging
import math
import threading
import time
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import cast

from bridge.audit.auditor import Auditor
from bridge.config.mapping import COMMITS_PER_S, DISTANT_COMMIT_BYTES, MappingSettings
from bridge.config.settings import Settings
from bridge.kafka.cluster import Cluster
from bridge.kafka.deletions import Deletions
from bridge.kafka.export_topics import ExportTopics
from bridge.kafka.journal import JournalTopic
from bridge.kafka.lineages import KafkaLineages
from bridge.kafka.log import KafkaLog
from bridge.kafka.schemas_topic import SchemasTopic
from bridge.kafka.state_topic import StateTopic
from bridge.kafka.table_lists import TableListsTopic
from bridge.kafka.topics import DataTopics
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Converter, Heartbeat, Observer, Output, Ports, Repairer, Topic
from bridge.offsets.connection import Connection
from bridge.offsets.store import RedisOffsets
from bridge.output.schemas import SchemaStore
from bridge.records.context import MappingContext
from bridge.records.converter import RowConverter
from bridge.records.heartbeats import HeartbeatRecords
from bridge.records.names import shares_topics
from bridge.records.publisher import Publisher
from bridge.repair.chunked import Means
from bridge.repair.filters import table_filter_of
from bridge.repair.repairer import SqlRepairer
from bridge.repair.selection import check_copyable
from bridge.service.column_survey import survey_columns
from bridge.service.gone_vgroups import GoneVgroups
from bridge.tdengine.connect import open_catalog
from bridge.tdengine.upstream import TmqUpstream

log = logging.getLogger(__name__)


class Services:
    """What a process's mappings share. Nothing connects before its first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cluster = Cluster(settings.kafka)
        self.checkpoints = StateTopic(self.cluster, settings, settings.checkpoint_topic)
        self.schemas = StateTopic(self.cluster, settings, settings.schemas_topic)
        self.redis = Connection(settings.redis)

    @cached_property
    def deployment(self) -> str:
        """Stands for the Kafka cluster and the topic that hold the checkpoints."""
        return hashlib.sha256(f"{self.cluster.id()}/{self.checkpoints.name}".encode()).hexdigest()[:8]


class Wiring:
    """One mapping's adapters."""

    def __init__(self, services: Services, mapping: MappingSettings) -> None:
        self.services = services
        self.settings = settings = services.settings
        self.mapping = mapping
        self.group = settings.tmq_group(mapping)
        self.catalog = open_catalog(settings.tdengine)
        deletions = Deletions(services.cluster, mapping.name, services.checkpoints.values)
        self.topics = DataTopics(services.cluster, settings, mapping, deletions)
        self.journal = JournalTopic(services.cluster, settings, mapping, self.topics)
        self.log = KafkaLog(services.cluster, settings, mapping.name, services.checkpoints, self.topics)
        self.offsets = RedisOffsets(services.redis, mapping.source, self.group)
        self.upstream = TmqUpstream(settings.tdengine, mapping, self.catalog, self.shared_group, self.ahead)
        self._probe_catalog = open_catalog(settings.tdengine)
        self._lists = TableListsTopic(StateTopic(services.cluster, settings, settings.tables_topic(mapping)))
        self.gone_vgroups = GoneVgroups(mapping.source, self._lists, self.log, self.catalog, self.context)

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
            commits_per_s=math.inf if "commit_interval_ms" in mapping.model_fields_set else COMMITS_PER_S,
            commit_bytes=mapping.commit_bytes,
            distant_commit_bytes=0 if "commit_bytes" in mapping.model_fields_set else DISTANT_COMMIT_BYTES,
            distant_commit_s=self.settings.kafka.transaction_timeout_s / 6,
            queue_bytes=mapping.queue_bytes,
            heartbeat_s=mapping.heartbeat_interval_s if mapping.heartbeat_topic else None,
            table_filter=table_filter_of(mapping),
            dead_letter_topic=self.settings.dead_letter_topic(mapping),
            headers=tuple(mapping.headers.items()),
        )

    def ports(self, observer: Observer) -> Ports:
        upstream = TmqUpstream(
            self.settings.tdengine,
            self.mapping,
            self.catalog,
            self.shared_group,
            self.ahead,
            self._probe_catalog,
        )
        ports = Ports(upstream, partial(_Converters, self), self.log, self.offsets, observer, time)
        return (
            replace(ports, undescribed=self.gone_vgroups.clear_dropped) if self.mapping.changelog else ports
        )

    def context(self, topic: Topic) -> MappingContext:
        settings, mapping = self.settings, self.mapping
        return MappingContext(
            site=settings.name,
            mapping=mapping,
            topic=topic,
            dead_letter_topic=settings.dead_letter_topic(mapping),
            catalog=self.catalog,
            destinations=self.topics,
            publisher=Publisher(self.schema_store(topic)),
            keeps_journal=mapping.audit.mode != "off",
            lineages=self.lineages(topic),
            table_lists=self._lists if mapping.changelog else None,
        )

    def auditor(self) -> Auditor | None:
        if self.mapping.audit.mode == "off":
            return None
        catalog = open_catalog(self.settings.tdengine)
        upstream = TmqUpstream(self.settings.tdengine, self.mapping, catalog, self.shared_group)

        def context(converters: object) -> MappingContext:
            return cast(_Converters, converters).context

        return Auditor(
            self.mapping, self.journal, catalog, self.catalog, context, upstream.add_wal_entry, time
        )

    def topic(self) -> Topic:
        return self.upstream.topic()

    def ahead(self) -> list[MappingSettings]:
        """The mappings before this one in the present configuration, which get their TMQ topics first."""
        return list(takewhile(lambda other: other.name != self.mapping.name, self.services.settings.mappings))

    def shared_group(self) -> str:
        """Whoever shares this group shares its vgroups, so the name says where the checkpoints are."""
        return f"{self.group}.{self.services.deployment}"

    def export_topics(self, target: MappingSettings) -> ExportTopics:
        return ExportTopics(self.topics, self.services.cluster, self.settings, target)

    def schema_store(
        self, topic: Topic, read_only: bool = False, target: MappingSettings | None = None
    ) -> SchemaStore:
        """`target` is the mapping with an export's topics."""
        mapping, registry = target or self.mapping, self.settings.schema_registry
        # JSON has no use for a registry, but its field names must be agreed on too.
        if registry is None or mapping.format != "avro":
            return SchemasTopic(self.services.schemas, read_only)
        # The client takes a fifth of the start to import, and many sites have no registry.
        from bridge.kafka.registry import Registry

        default = "topic_record_name" if shares_topics(mapping, topic) else "topic_name"
        return Registry(registry, mapping.subject_strategy or default, mapping.auto_register)

    def lineages(self, topic: Topic, read_only: bool = False) -> KafkaLineages:
        return KafkaLineages(self.services.checkpoints, topic.database, read_only)

    def close(self) -> None:
        self.catalog.close()
        self._probe_catalog.close()


class _Converters:
    def __init__(self, wiring: Wiring, topic: Topic) -> None:
        settings, mapping = wiring.settings, wiring.mapping
        if mapping.start == "history" or mapping.on_gap == "backfill":
            check_copyable(topic)
        self._open_catalog = partial(open_catalog, settings.tdengine)
        self._wiring = wiring
        self._journal = wiring.journal
        self._lock = threading.Lock()
        self._may_have_gone_vgroups = mapping.changelog
        self.context = wiring.context(topic)
        self._heartbeats = HeartbeatRecords(self.context, wiring.log.end_offsets)
        for warning in survey_columns(self.context, wiring.catalog):
            log.warning("%s: %s", mapping.name, warning)

    def converter(self, vgroup: int) -> Converter:
        # What stopped the last converter may have been put right in the registry.
        self.context.publisher.forget()
        with self._lock:
            if self._may_have_gone_vgroups:
                self._wiring.gone_vgroups.clear_replaced(self._wiring.topic)
                self._may_have_gone_vgroups = False
        return RowConverter(self.context, vgroup)

    def repairer(self, vgroup: int, has_journal: bool) -> Repairer:
        open_journal = partial(self._journal.open_alone, vgroup) if has_journal else None
        return SqlRepairer(
            Means(self.context, vgroup, self._open_catalog, open_journal, time), self._to_topic
        )

    def _to_topic(self, template: str) -> MappingContext:
        context, wiring = self.context, self._wiring
        target = context.mapping.with_kafka_topic(template)
        publisher = Publisher(wiring.schema_store(context.topic, target=target))
        return context.for_export(target, wiring.export_topics(target), publisher)

    def heartbeat(self, beat: Heartbeat) -> Output:
        return self._heartbeats.of(beat)
