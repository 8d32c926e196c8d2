"""What the bridge asks of Kafka's admin API."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from bridge.config.services import KafkaSettings
from bridge.kafka.clients import connection_properties
from bridge.kafka.errors import create, translate
from bridge.mirror.errors import RetryError, StopError

_TIMEOUT_S = 10
_CONNECTION_FAULTS = (KafkaError._AUTHENTICATION, KafkaError._SSL, KafkaError._TRANSPORT, KafkaError._RESOLVE)


@dataclass(frozen=True, slots=True)
class TopicInfo:
    id: str
    partitions: int
    config: Mapping[str, str]


class Cluster:
    """Safe to share between threads. It connects on first use, and anew after a time-out."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._client: tuple[AdminClient, dict[int, KafkaError]] | None = None
        self._lock = threading.Lock()

    def id(self) -> str:
        with self._admin("connecting") as admin:
            return str(admin.describe_cluster(request_timeout=_TIMEOUT_S).result().cluster_id)

    def topic(self, name: str) -> TopicInfo | None:
        with self._admin(f"describing the topic {name}") as admin:
            described = admin.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT_S)[name]
            resource = ConfigResource(ResourceType.TOPIC, name)
            configured = admin.describe_configs([resource], request_timeout=_TIMEOUT_S)[resource]
            try:
                found, entries = described.result(), configured.result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise
        return TopicInfo(str(found.topic_id), len(found.partitions), {k: e.value for k, e in entries.items()})

    def create(
        self, name: str, partitions: int | None, replicas: int | None, config: Mapping[str, str]
    ) -> bool:
        """False if someone else was quicker."""
        topic = NewTopic(name, partitions or -1, replicas or -1, config=dict(config))
        with self._admin(f"creating the topic {name}") as admin:
            try:
                admin.create_topics([topic], request_timeout=_TIMEOUT_S)[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
                return False
        return True

    def end(self, topic: str, stable: bool) -> int:
        """Of partition 0: in front of the oldest open transaction if `stable`, and else the true end."""
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        wanted = {TopicPartition(topic, 0): OffsetSpec.latest()}  # type: ignore[no-untyped-call]
        with self._admin(f"finding the end of {topic}") as admin:
            (future,) = admin.list_offsets(wanted, isolation_level=level, request_timeout=_TIMEOUT_S).values()
            end: int = future.result().offset
        if end < 0:
            raise RetryError(f"Kafka does not know the end of {topic} yet")
        return end

    @contextmanager
    def _admin(self, doing: str) -> Iterator[AdminClient]:
        with self._lock:
            if self._client is None:
                seen: dict[int, KafkaError] = {}
                properties = connection_properties(self._kafka)
                properties["error_cb"] = lambda error: seen.update({error.code(): error})
                self._client = create(AdminClient, properties, self._kafka), seen
            admin, faults = self._client
        admin.poll(0)
        faults.clear()
        try:
            yield admin
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                # The call itself only times out. What tells a wrong password from an outage comes apart.
                admin.poll(0)
                error = next((faults[code] for code in _CONNECTION_FAULTS if code in faults), error)
                self._client = None
                if not isinstance(cause := translate(error, "connecting", self._kafka), StopError):
                    detail = "a TLS failure" if error.code() == KafkaError._SSL else "no answer"
                    cause = RetryError(f"Kafka at {self._kafka.bootstrap_servers} is unreachable: {detail}")
                raise cause from None
            raise translate(error, doing, self._kafka) from None
