"""Creates a topic with as much of the bridge's tuning as the broker allows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bridge.errors import StopError
from bridge.kafka.cluster import Cluster, TopicRefusedError

_BY_HAND = "create the topic as `tmq-bridge check --requirements` says"
_OWN_REMEDY = f"Correct `kafka.replication_factor` if that is the cause, or {_BY_HAND}"
_STATE_REMEDY = f"{_OWN_REMEDY}. Of its settings, only `cleanup.policy` is needed"
_ROWS_REMEDY = "Correct the mapping's `topic.config` or the rest of its `topic`, or ask Kafka's owners"

_STATE_TUNING = {
    # A broker's default is false too, and the topic is checked for it in any case.
    "unclean.leader.election.enable": ("false",),
    # Compaction spares the open segment, so a short one keeps the topic quick to read. The later values are
    # for services with a lower bound, such as Confluent Cloud's 50 MiB.
    "segment.ms": ("600000", "14400000", "86400000"),
    "segment.bytes": (str(16 << 20), str(50 << 20)),
    "min.cleanable.dirty.ratio": ("0.1",),
}
# The broker's own default may be compaction.
_DATA_TUNING = {"cleanup.policy": ("delete",)}


@dataclass(frozen=True, slots=True)
class TopicRequest:
    """None leaves a number to the broker."""

    name: str
    partitions: int | None
    replicas: int | None
    remedy: str
    """For a broker that refuses the topic even without its tuning."""
    needed: Mapping[str, str] = field(default_factory=dict)
    tuning: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Settings that the topic can do without, each with its values from the best to the least good."""

    @property
    def best(self) -> dict[str, str]:
        return {**self.needed, **{key: values[0] for key, values in self.tuning.items()}}


def state_request(name: str, replicas: int | None) -> TopicRequest:
    return TopicRequest(name, 1, replicas, _STATE_REMEDY, {"cleanup.policy": "compact"}, _STATE_TUNING)


def notes_request(name: str, replicas: int | None) -> TopicRequest:
    """For dead letters and events."""
    return TopicRequest(name, 1, replicas, _OWN_REMEDY, tuning=_DATA_TUNING)


def journal_request(name: str, vgroups: int, replicas: int | None) -> TopicRequest:
    """The audit needs up to two days of its journal."""
    tuning = {
        **_DATA_TUNING,
        "retention.ms": (str(3 * 86_400_000),),
        "segment.ms": ("14400000",),
        # The first suits a distant Kafka. The second is Kafka's usual limit, since a broker's own default may
        # be too small for the journal's records.
        "max.message.bytes": (str(4 << 20), "1048588"),
    }
    return TopicRequest(name, vgroups, replicas, _OWN_REMEDY, tuning=tuning)


def rows_request(
    name: str, partitions: int | None, replicas: int | None, config: Mapping[str, str]
) -> TopicRequest:
    tuning = {key: values for key, values in _DATA_TUNING.items() if key not in config}
    return TopicRequest(name, partitions, replicas, _ROWS_REMEDY, config, tuning)


def create_topic(cluster: Cluster, request: TopicRequest, validate_only: bool = False) -> list[str] | None:
    """Returns the tuning that the broker refused, as `key=value`, or None if someone else was quicker.

    Managed services each allow other settings, and word their refusals differently. So the broker is asked
    about one setting at a time.
    """

    def create(config: Mapping[str, str], validate_only: bool) -> bool:
        return cluster.create(request.name, request.partitions, request.replicas, config, validate_only)

    def accepts(config: Mapping[str, str]) -> bool:
        try:
            create(config, validate_only=True)
        except TopicRefusedError:
            return False
        return True

    def configs() -> Iterator[Mapping[str, str]]:
        yield request.best
        accepted = dict(request.needed)
        for key, values in request.tuning.items():
            accepted = next(filter(accepts, (accepted | {key: value} for value in values)), accepted)
        yield accepted
        # This is for a service that applies its rules only when it really creates a topic.
        yield request.needed

    for config in configs():
        try:
            is_new = create(config, validate_only)
        except TopicRefusedError as error:
            refusal = str(error)
        else:
            refused = [f"{key}={value}" for key, value in request.best.items() if config.get(key) != value]
            return refused if is_new else None
    raise StopError(f"{refusal}. {request.remedy}.")
