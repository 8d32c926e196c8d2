"""What the bridge asks of Kafka's admin API."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from bridge.config.services import KafkaSettings
from bridge.errors import RetryError, StopError
from bridge.kafka.clients import connection_properties
from bridge.kafka.errors import create, describe, outage, refusal, translate

_TIMEOUT_S = 10
_BRIEF_TIMEOUT_S = 2
_LEADER_TRIES = 30
_LISTING_TRIES = 50
_PARTITIONS_A_REQUEST = 500
_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)
_NO_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
)
# A refused login makes a call wait and not fail, so the client's errors are checked this often meanwhile.
_LOOK_S = 1

Wait = Callable[[Future[Any]], Any]


class TopicRefusedError(StopError):
    """A broker's rules forbid a new topic's settings. The text lacks a remedy, which depends on the topic."""


@dataclass(frozen=True, slots=True)
class TopicInfo:
    id: str
    partitions: int
    config: Mapping[str, str]


class Cluster:
    """Safe to share between threads. It connects on first use, and anew after a time-out."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.round_trip_s = math.inf
        """The quickest answer to `id` so far."""
        self._kafka = kafka
        self._client: tuple[AdminClient, dict[int, KafkaError]] | None = None
        self._lock = threading.Lock()

    def id(self) -> str:
        with self._admin("connecting") as (admin, wait):
            started = time.monotonic()
            cluster_id = wait(admin.describe_cluster(request_timeout=_TIMEOUT_S)).cluster_id
            self.round_trip_s = min(self.round_trip_s, time.monotonic() - started)
            return str(cluster_id)

    def topic(self, name: str) -> TopicInfo | None:
        with self._admin(f"describing the topic {name}") as (admin, wait):
            described = admin.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT_S)[name]
            resource = ConfigResource(ResourceType.TOPIC, name)
            configured = admin.describe_configs([resource], request_timeout=_TIMEOUT_S)[resource]
            try:
                found, entries = wait(described), wait(configured)
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    return None
                raise
        return TopicInfo(str(found.topic_id), len(found.partitions), {k: e.value for k, e in entries.items()})

    def await_topic(self, name: str) -> TopicInfo | None:
        """Like `topic`, with five seconds of patience, since each broker learns of a new one by itself."""
        for _ in range(_LISTING_TRIES):
            if info := self.topic(name):
                return info
            time.sleep(0.1)
        return None

    def topic_ids(self, names: list[str]) -> dict[str, str]:
        return {name: str(found.topic_id) for name, found in self._described(names).items()}

    def partitions(self, names: Collection[str]) -> dict[str, int]:
        return {name: len(found.partitions) for name, found in self._described(list(names)).items()}

    def _described(self, names: list[str]) -> dict[str, Any]:
        """Describes the topics that exist, in one request. It gives up soon, since a commit waits for it."""
        found: dict[str, Any] = {}
        if not names:
            return found
        with self._admin("describing the topics of rows") as (admin, wait):
            answers = admin.describe_topics(TopicCollection(names), request_timeout=_BRIEF_TIMEOUT_S)
            for name, described in answers.items():
                try:
                    found[name] = wait(described)
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                        raise
        return found

    def ends(self, partitions: Mapping[str, int]) -> dict[tuple[str, int], int]:
        """Gives the true ends of these topics, which have so many partitions. It gives up soon too."""
        places = [TopicPartition(topic, n) for topic, count in partitions.items() for n in range(count)]
        latest, level = OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED  # type: ignore[no-untyped-call]
        ends: dict[tuple[str, int], int] = {}
        with self._admin("finding the ends of the topics of rows") as (admin, wait):
            # librdkafka takes quadratic time over the partitions of one request.
            for first in range(0, len(places), _PARTITIONS_A_REQUEST):
                wanted = dict.fromkeys(places[first : first + _PARTITIONS_A_REQUEST], latest)
                asked = admin.list_offsets(wanted, isolation_level=level, request_timeout=_BRIEF_TIMEOUT_S)
                ends |= {(at.topic, at.partition): wait(answer).offset for at, answer in asked.items()}
        if unknown := [topic for (topic, _), end in ends.items() if end < 0]:
            raise RetryError(f"Kafka does not know the end of {unknown[0]} yet")
        return ends

    def topic_names(self) -> list[str]:
        """Lists the topics that the user may describe."""
        with self._admin("listing the topics") as (admin, _):
            return list(admin.list_topics(timeout=_TIMEOUT_S).topics)

    def delete(self, name: str) -> None:
        with self._admin(f"deleting the topic {name}") as (admin, wait):
            wait(admin.delete_topics([name], request_timeout=_TIMEOUT_S)[name])

    def create(
        self,
        name: str,
        partitions: int | None,
        replicas: int | None,
        config: Mapping[str, str],
        validate_only: bool,
    ) -> bool:
        """Creates a topic. Gives False if someone else was quicker."""
        topic = NewTopic(name, partitions or -1, replicas or -1, config=dict(config))
        doing = f"asked whether {name} can be created" if validate_only else f"creating the topic {name}"
        with self._admin(doing) as (admin, wait):
            asked = admin.create_topics([topic], validate_only=validate_only, request_timeout=_TIMEOUT_S)
            try:
                wait(asked[name])
            except KafkaException as error:
                if error.args[0].code() in _REFUSED:
                    raise TopicRefusedError(describe(error.args[0], doing, self._kafka)) from None
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
                return False
        return True

    def start(self, topic: str, partition: int) -> int:
        earliest = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
        return self._offset(topic, partition, earliest, IsolationLevel.READ_UNCOMMITTED)

    def end(self, topic: str, stable: bool, partition: int = 0) -> int:
        """Gives the offset in front of the oldest open transaction if `stable`, and else the true end."""
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return self._offset(topic, partition, OffsetSpec.latest(), level)  # type: ignore[no-untyped-call]

    def _offset(self, topic: str, partition: int, which: OffsetSpec, level: IsolationLevel) -> int:
        wanted = {TopicPartition(topic, partition): which}
        with self._admin(f"finding the end of {topic}") as (admin, wait):
            for _ in range(_LEADER_TRIES):
                asked = admin.list_offsets(wanted, isolation_level=level, request_timeout=_TIMEOUT_S)
                try:
                    if (end := wait(*asked.values()).offset) >= 0:
                        return int(end)
                except KafkaException as error:
                    # A new topic is listed a moment before its leader is ready.
                    if error.args[0].code() not in _NO_LEADER:
                        raise
                time.sleep(0.1)
        raise RetryError(f"Kafka does not know the end of {topic} yet")

    @contextmanager
    def _admin(self, doing: str) -> Iterator[tuple[AdminClient, Wait]]:
        with self._lock:
            if self._client is None:
                seen: dict[int, KafkaError] = {}
                properties = connection_properties(self._kafka)
                properties["error_cb"] = lambda error: seen.update({error.code(): error})
                self._client = create(AdminClient, properties, self._kafka), seen
            admin, faults = self._client

        def wait(future: Future[Any]) -> Any:
            while True:
                with suppress(TimeoutError):
                    return future.result(_LOOK_S)
                admin.poll(0)
                if cause := refusal(list(faults.values()), self._kafka):
                    # The next client reads the password's file again.
                    self._client = None
                    raise cause

        try:
            yield admin, wait
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() not in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                raise translate(error, doing, self._kafka) from None
            admin.poll(0)
            self._client, causes = None, list(faults.values())
            raise refusal(causes, self._kafka) or outage(causes, self._kafka) from None
        # Only an answer makes the faults obsolete. Until then, another thread's call may need them.
        admin.poll(0)
        faults.clear()
