"""Tests Kafka: transactions, the consumer group, and each topic with its rights."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient

from bridge.errors import StopError
from bridge.kafka.clients import connection_properties, max_record_bytes, producer_properties
from bridge.kafka.creation import (
    TopicRequest,
    create_topic,
    journal_request,
    notes_request,
    rows_request,
    state_request,
)
from bridge.kafka.errors import create, translate
from bridge.kafka.journal import check_journal_limit
from bridge.kafka.topics import check_data_topic, check_is_no_journal, check_state_topic, limits_of
from bridge.mirror.troubles import REMEDIES
from bridge.operations.checks.findings import Findings
from bridge.operations.checks.requirements import KafkaTopic, operations_on, state_topics
from bridge.service.wiring import Services

REMEDY = REMEDIES["kafka"]

_TIMEOUT_S = 20


class KafkaChecks:
    def __init__(self, services: Services) -> None:
        self.cluster_id: str | None = None
        """Set once Kafka has answered."""
        self._cluster = services.cluster
        self._settings = services.settings
        self._kafka = services.settings.kafka

    def check_cluster(self, findings: Findings) -> None:
        with findings.testing("connection", REMEDY):
            self.cluster_id = self._cluster.id()
            findings.add("connection", "ok", f"{self._kafka.bootstrap_servers} is cluster {self.cluster_id}.")
        if self.cluster_id is None:
            return
        small = "On fewer than three brokers, lower transaction.state.log.replication.factor and its min.isr."
        with findings.testing("transactions", small):
            self._start_transactions()
            findings.add(
                "transactions", "ok", f"It accepts the prefix {self._settings.transactional_id_prefix}."
            )
        with findings.testing("group", "Try again."):
            self._find_group()
            findings.add("group", "ok", f"It allows {self._settings.kafka_group}.")
        for topic in state_topics(self._settings):
            self.check_topic(findings, topic)

    def check_topic(self, findings: Findings, topic: KafkaTopic, allow_compaction: bool = False) -> None:
        test = f"topic for {topic.holds}"
        with findings.testing(test, "Correct the topic's settings, or try again."):
            findings.add(test, "ok", self.try_topic(topic, allow_compaction))

    def try_topic(self, topic: KafkaTopic, allow_compaction: bool = False) -> str:
        """Says whether it exists or will be created. Raises if the bridge could not use it."""
        settings = self._settings
        if not topic.is_state and topic.name in (settings.checkpoint_topic, settings.schemas_topic):
            raise StopError(f"{topic.name} holds the bridge's own state. Choose another topic.")
        if topic.holds == "rows":
            check_is_no_journal(topic.name, settings)
        info = self._cluster.topic(topic.name)
        if topic.holds == "audit journal":
            max_bytes = limits_of(info, settings).max_bytes if info else max_record_bytes(self._kafka)
            check_journal_limit(topic.name, max_bytes)
        if info is None:
            refused = ", ".join(self._try_creating(topic))
            without = f", without {refused}, which the broker refuses" if refused else ""
            return f"{topic.name} will be created{without}."
        if topic.is_state:
            check_state_topic(topic.name, info)
        else:
            check_data_topic(topic.name, info, allow_compaction and topic.holds == "rows")
        self._check_rights(topic)
        return f"{topic.name} exists."

    def _start_transactions(self) -> None:
        # A worker's transactional id ends in its vgroup's number, so this id fences no worker.
        name = f"{self._settings.transactional_id_prefix}.check"
        timeout_ms = round(self._kafka.transaction_timeout_s * 1000)
        own = {"transactional.id": name, "transaction.timeout.ms": timeout_ms}
        try:
            create(Producer, producer_properties(self._kafka) | own, self._kafka).init_transactions(
                _TIMEOUT_S
            )
        except KafkaException as error:
            raise translate(error.args[0], f"starting {name}", self._kafka) from None

    def _find_group(self) -> None:
        group = self._settings.kafka_group
        with self._admin(f"describing the group {group}") as admin:
            error = admin.describe_consumer_groups([group], request_timeout=_TIMEOUT_S)[group].exception()
            # The bridge never joins it, so it need not exist or have a coordinator.
            if error and error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise error

    def _try_creating(self, topic: KafkaTopic) -> list[str]:
        """Returns the tuning that the broker refuses."""
        if not self._kafka.create_topics:
            raise StopError(
                f"{topic.name} does not exist, and `kafka.create_topics` is off. "
                "Create it as `tmq-bridge check --requirements` says."
            )
        return create_topic(self._cluster, _request(topic), validate_only=True) or []

    def _check_rights(self, topic: KafkaTopic) -> None:
        with self._admin(f"describing the topic {topic.name}") as admin:
            answers = admin.describe_topics(
                TopicCollection([topic.name]), include_authorized_operations=True, request_timeout=_TIMEOUT_S
            )
            allowed = answers[topic.name].result().authorized_operations
        # Some brokers do not list the allowed operations. An empty list is therefore no failure.
        granted = {operation.name.replace("_", "") for operation in allowed or ()}
        if granted and (lacking := [name for name in operations_on(topic) if name.upper() not in granted]):
            raise StopError(
                f"The user lacks {' and '.join(lacking)} on {topic.name}. "
                "Ask for the ACLs that `tmq-bridge check --requirements` prints."
            )

    @contextmanager
    def _admin(self, doing: str) -> Iterator[AdminClient]:
        try:
            yield create(AdminClient, connection_properties(self._kafka), self._kafka)
        except KafkaException as error:
            raise translate(error.args[0], doing, self._kafka) from None


def _request(topic: KafkaTopic) -> TopicRequest:
    if topic.holds == "rows":
        # A requirement has the tuning mixed into the mapping's own settings.
        tuning = rows_request(topic.name, None, None, {}).best
        own = {key: value for key, value in topic.config.items() if tuning.get(key) != value}
        return rows_request(topic.name, topic.partitions, topic.replication_factor, own)
    if topic.holds == "audit journal":
        return journal_request(topic.name, topic.partitions or 1, topic.replication_factor)
    return (state_request if topic.is_state else notes_request)(topic.name, topic.replication_factor)
