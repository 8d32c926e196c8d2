"""Takes a vgroup over: fences its last owner, and finds its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass

from bridge.errors import RetryError, StopError
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.holes import Hole
from bridge.mirror.policy import Policy
from bridge.mirror.ports import CheckpointStore, OffsetStore, RedisState, Sink, Topic, WalRange


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to commit a vgroup's next checkpoint, until someone else acquires it."""

    sink: Sink
    identity: Identity
    stored: Committed | None
    """None at the vgroup's first start."""
    founders: tuple[int, ...]
    """The vgroups that the database had at the mapping's first start."""


def acquire(
    kafka: CheckpointStore, redis: OffsetStore, topic: Topic, vgroup: int, remembered: Committed | None = None
) -> Lease:
    """Runs on the caller's thread, and the caller must close the lease's sink.

    `remembered` is the caller's own last checkpoint. Like the copy in Redis, it shows if Kafka has lost one.
    """
    # 1. Check that the stored checkpoints belong to these servers. This comes before fencing, so that a
    #    deployment with a copied `name` does not harm the one that owns it.
    identity = Identity(topic.cluster, topic.database, kafka.cluster())
    saved, _ = _load(redis)
    if vgroup not in saved.checkpoints or not _belongs(saved.checkpoints, identity, topic):
        check_belongs(_latest(kafka, saved), identity, topic)

    # 2. Fence the last owner. Kafka completes or aborts its open transaction, and refuses any further one.
    sink = kafka.open_sink(vgroup)
    try:
        # 3. Read Redis, and then Kafka. A commit writes them in the opposite order, so what is read from
        #    Redis can be newer only if Kafka has lost a checkpoint.
        saved, outage = _load(redis)
        in_redis = newest(saved.checkpoints.get(vgroup), remembered)
        stored = kafka.read(vgroup, in_redis)

        # 4. Make sure that Kafka has lost none.
        check_agree(vgroup, stored, in_redis, saved.offsets.get(vgroup))
        if stored is None and outage is not None:
            raise RetryError(f"Kafka has no checkpoint, and only Redis can tell if one was lost. {outage}")

        # 5. Repeat the check of step 1 on the checkpoint that counts, which may be newer.
        known = {vgroup: stored} if stored else _latest(kafka, saved)
        check_belongs(known, identity, topic)
    except BaseException:
        sink.close()
        raise
    founders = next((other.checkpoint.founders for other in known.values()), topic.vgroups)
    return Lease(sink, identity, stored, founders)


def first_checkpoint(policy: Policy, lease: Lease, vgroup: int, wal: WalRange) -> Checkpoint:
    # A vgroup that was added after the first start has only rows from since then, and all of them are due.
    start = policy.start if vgroup in lease.founders else "earliest"
    if start == "none":
        raise StopError(
            "It has no checkpoint, and `start` is none. "
            f"Choose a position with `tmq-bridge offsets set {policy.name} earliest`, or `latest`, or take "
            f"one over with `tmq-bridge offsets import {policy.name} --from-group GROUP`."
        )
    holes = (Hole("history", sequence=1, rows_per_s=policy.history_rows_per_s),) if start == "history" else ()
    offset = wal.begin if start == "earliest" else wal.end
    return Checkpoint(lease.identity, offset, lease.founders, sequence=1, holes=holes)


def newest(*copies: Committed | None) -> Committed | None:
    return max(filter(None, copies), key=lambda in_redis: in_redis.checkpoint.sequence, default=None)


def check_belongs(known: Mapping[int, Committed], identity: Identity, topic: Topic) -> None:
    """Stops unless these checkpoints were made for this database and this Kafka cluster."""
    for vgroup, stored in known.items():
        theirs = stored.checkpoint.identity
        if (theirs.tdengine_cluster, theirs.database) != (identity.tdengine_cluster, identity.database):
            raise StopError(
                f"Its checkpoints belong to database {theirs.database!r} of TDengine cluster "
                f"{theirs.tdengine_cluster}, not to {identity.database!r} of {identity.tdengine_cluster}. "
                "Give each site its own `name`, or, if the old source is gone for good, start again with "
                "`tmq-bridge offsets set MAPPING earliest --force`."
            )
        if theirs.kafka_cluster != identity.kafka_cluster:
            raise StopError(
                f"Its checkpoints were written to Kafka cluster {theirs.kafka_cluster}, not to "
                f"{identity.kafka_cluster}. Correct `kafka.bootstrap_servers`, or carry the positions over "
                "with `tmq-bridge offsets import MAPPING`."
            )
        if gone := {vgroup, *stored.checkpoint.founders} - set(topic.vgroups):
            raise StopError(
                f"Vgroup {min(gone)} no longer exists: the database was made again, or the vgroup was split, "
                "and its unread rows are not in TMQ. Start again with "
                "`tmq-bridge offsets set MAPPING earliest --force`, and copy what is missing with "
                "`tmq-bridge backfill MAPPING`."
            )


def check_agree(
    vgroup: int, stored: Committed | None, in_redis: Committed | None, plain_offset: int | None
) -> None:
    """Stops if Redis knows of a commit that Kafka's `stored` lacks. A worker's own memory counts as Redis."""
    if stored is None:
        lost = in_redis is not None or plain_offset is not None
    else:
        lost = (
            in_redis is not None
            and in_redis.checkpoint.sequence >= stored.checkpoint.sequence
            and in_redis.checkpoint != stored.checkpoint
        )
    if lost:
        raise StopError(
            f"Redis has a position for vgroup {vgroup} that Kafka's checkpoint topic lacks, and it may be "
            "behind what Kafka was sent. Restore the topic, or accept the position, and perhaps repeated "
            "rows, with `tmq-bridge offsets import MAPPING`."
        )


def _belongs(known: Mapping[int, Committed], identity: Identity, topic: Topic) -> bool:
    try:
        check_belongs(known, identity, topic)
    except StopError:
        return False
    return True


def _latest(kafka: CheckpointStore, saved: RedisState) -> dict[int, Committed]:
    """Each vgroup's newest checkpoint from either store. Of two with one sequence number, Kafka's counts."""
    known = dict(saved.checkpoints)
    for vgroup, stored in kafka.peek().items():
        known[vgroup] = newest(stored, known.get(vgroup)) or stored
    return known


def _load(redis: OffsetStore) -> tuple[RedisState, RetryError | None]:
    try:
        return redis.load(), None
    except RetryError as error:
        return RedisState(), error
