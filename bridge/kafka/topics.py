"""Makes sure that each topic exists and keeps what is written to it."""

import logging
import threading
from typing import NamedTuple

from cachetools import TTLCache

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import RetryError, StopError
from bridge.kafka.clients import max_record_bytes
from bridge.kafka.cluster import Cluster, TopicInfo
from bridge.kafka.creation import TopicRequest, create_topic, notes_request, rows_request, state_request
from bridge.kafka.deletions import Deletions
from bridge.kafka.distance import LargeBatches
from bridge.kafka.retention import max_kept_age_ms
from bridge.kafka.table_topics import TableTopicCap, fitting_topics
from bridge.output.destinations import Limits
from bridge.output.sharing import NamedLocks

log = logging.getLogger(__name__)

STATE_TOPIC_CONFIG = state_request("", None).best


def check_state_topic(name: str, info: TopicInfo) -> None:
    for key in ("cleanup.policy", "unclean.leader.election.enable"):
        if info.config.get(key, STATE_TOPIC_CONFIG[key]) != STATE_TOPIC_CONFIG[key]:
            raise StopError(
                f"The Kafka topic {name} has {key}={info.config[key]}, which would lose what the bridge "
                f"keeps there. Set {key}={STATE_TOPIC_CONFIG[key]}."
            )


def check_data_topic(name: str, info: TopicInfo, allow_compaction: bool) -> None:
    if "compact" in info.config.get("cleanup.policy", "") and not allow_compaction:
        raise StopError(
            f"The Kafka topic {name} is compacted, so it keeps one record a key. Use another topic, or, for "
            "rows, set the mapping's `topic.allow_compaction`."
        )


def check_is_no_journal(name: str, settings: Settings) -> None:
    """For a topic of rows, whose name may come from a table's."""
    if name in settings.tables_topics:
        raise StopError(f"The Kafka topic {name} holds the bridge's own state. Choose another one.")
    for mapping in settings.audited_mappings:
        if name == settings.journal_topic(mapping):
            raise StopError(
                f"The Kafka topic {name} holds the audit's journal of {mapping.name}, and can take no rows. "
                "Choose another `kafka_topic` or `audit.journal_topic`."
            )


def ensure(cluster: Cluster, settings: Settings, request: TopicRequest) -> TopicInfo:
    name = request.name
    if info := cluster.topic(name):
        return info
    if not settings.kafka.create_topics:
        raise StopError(
            f"The Kafka topic {name} does not exist, and `kafka.create_topics` is off. "
            "Create it as `tmq-bridge check --requirements` says."
        )
    if (refused := create_topic(cluster, request)) is not None:
        without = f", without {', '.join(refused)}, which the broker refuses" if refused else ""
        log.info("Created the Kafka topic %s%s", name, without)
    if info := cluster.await_topic(name):
        return info
    raise RetryError(f"Kafka does not list the new topic {name} yet")


class _LastSeen(NamedTuple):
    """What the sink needs of a topic's description. It outlasts that, so a commit need not ask Kafka."""

    partitions: int = 1
    batch_bytes: int = 0
    """The topic's own limit, or 0 if that is not known."""


class DataTopics:
    """One mapping's `Destinations`. Its worker threads share it.

    A topic's description is reused for a minute, or until `forget`, which a failed transaction calls.
    """

    def __init__(
        self, cluster: Cluster, settings: Settings, mapping: MappingSettings, deletions: Deletions
    ) -> None:
        self.deletions = deletions
        self.large_batches = LargeBatches(cluster, settings.kafka)
        self._cluster = cluster
        self._settings = settings
        self._mapping = mapping
        self._wanted = mapping.topic
        self._has_row_times = mapping.kafka_timestamp == "row"
        self._logged_ages: set[int] = set()
        self._cap = TableTopicCap(cluster, settings.name, mapping)
        self._known: TTLCache[str, TopicInfo] = TTLCache(10_000, 60)
        self._last_seen: dict[str, _LastSeen] = {}
        self._lock = threading.Lock()
        self._asking = NamedLocks()

    @property
    def batch_bytes(self) -> int:
        """The largest batch that every topic met so far accepts."""
        limits = [seen.batch_bytes for seen in list(self._last_seen.values()) if seen.batch_bytes]
        return min([max_record_bytes(self._settings.kafka), *limits])

    @property
    def names(self) -> list[str]:
        """The topics met so far."""
        return list(self._last_seen)

    def fitting(self) -> set[str]:
        """The topics in Kafka that fit the mapping's `kafka_topic`, unless they are known to hold no rows."""
        names = fitting_topics(self._settings.name, self._mapping, self._cluster.topic_names())
        return names - self._settings.topics_without_rows

    def for_rows(self, topic: str) -> Limits:
        check_is_no_journal(topic, self._settings)
        self._cap.admit(topic)
        info = self.deletions.admit(topic, lambda: self._info(topic, rows=True))
        limits = self._limits(topic, info, self._wanted.allow_compaction)
        if self._has_row_times:
            self._log_max_age(topic, info)
        return limits

    def for_unrecorded_rows(self, topic: str) -> Limits:
        return self._limits(topic, self._info(topic, rows=True), self._wanted.allow_compaction)

    def for_notes(self, topic: str) -> Limits:
        return self._limits(topic, self._info(topic, rows=False), allow_compaction=False)

    def partitions(self, topic: str) -> int:
        return self._info(topic, rows=True).partitions

    def last_seen_partitions(self, topic: str) -> int:
        return self._last_seen.get(topic, _LastSeen()).partitions

    def last_seen_batch_bytes(self, topic: str) -> int:
        return self._last_seen.get(topic, _LastSeen()).batch_bytes

    def forget(self) -> None:
        with self._lock:
            self._known.clear()

    def _info(self, topic: str, rows: bool) -> TopicInfo:
        if topic in (self._settings.checkpoint_topic, self._settings.schemas_topic):
            raise StopError(f"The Kafka topic {topic} holds the bridge's own state. Choose another one.")
        with self._asking.of(topic):
            with self._lock:
                info = self._known.get(topic)
            if info is None:
                request = self._request(topic, rows)
                info = self.deletions.confirm(topic) or ensure(self._cluster, self._settings, request)
                batch_bytes = int(info.config.get("max.message.bytes") or 0)
                with self._lock:
                    self._known[topic] = info
                    self._last_seen[topic] = _LastSeen(info.partitions, batch_bytes)
        return info

    def _log_max_age(self, topic: str, info: TopicInfo) -> None:
        """Once for each retention, since a mapping can have thousands of topics."""
        if (age_ms := max_kept_age_ms(info.config)) is not None and age_ms not in self._logged_ages:
            self._logged_ages.add(age_ms)
            log.info(
                "Rows that are over %g hours old get the time of producing as their Kafka timestamp, or the "
                "topic %s would soon delete them. Raise its retention.ms to keep their own.",
                age_ms / 3_600_000,
                topic,
            )

    def _request(self, topic: str, rows: bool) -> TopicRequest:
        wanted = self._wanted
        replicas = wanted.replication_factor or self._settings.kafka.replication_factor
        if rows:
            return rows_request(topic, wanted.partitions, replicas, wanted.config)
        return notes_request(topic, replicas)

    def _limits(self, topic: str, info: TopicInfo, allow_compaction: bool) -> Limits:
        try:
            check_data_topic(topic, info, allow_compaction)
        except StopError:
            self.forget()
            raise
        return limits_of(info, self._settings).beside(self._mapping.headers)


def limits_of(info: TopicInfo, settings: Settings) -> Limits:
    def number(*keys: str) -> int:
        return min([2**62, *(int(info.config[key]) for key in keys if info.config.get(key))])

    max_age_ms = number("message.timestamp.before.max.ms", "message.timestamp.difference.max.ms")
    if (kept_age_ms := max_kept_age_ms(info.config)) is not None:
        max_age_ms = min(max_age_ms, kept_age_ms)
    return Limits(
        min(number("max.message.bytes"), max_record_bytes(settings.kafka)),
        max_age_ms,
        number("message.timestamp.after.max.ms", "message.timestamp.difference.max.ms"),
    )
