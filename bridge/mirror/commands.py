"""Operator commands: acquire as a worker does, and commit the next checkpoint with a change."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from bridge.errors import ReacquireError, RetryError
from bridge.mirror.acquire import Lease, acquire, newest
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.ports import CheckpointStore, OffsetStore, Topic

_TRIES = 5

Change = Callable[[Lease], Checkpoint]
"""Gives the wanted checkpoint. Its identity, sequence number and command are filled in afterwards."""


def amend(
    kafka: CheckpointStore,
    redis: OffsetStore,
    topic: Topic,
    vgroup: int,
    change: Change,
    command: str,
    force: bool = False,
) -> Committed:
    """Commits a vgroup's next checkpoint with `change`. A running worker is fenced, and then follows it.

    `command` is a unique id. It is stored with the change, so that a try whose outcome was unknown is not
    applied a second time. `force` overrules the checks that would stop a worker.
    """
    # Workers learn of the change through Redis, so nothing is done without it.
    redis.load()
    for _ in range(_TRIES):
        lease = (_seize if force else acquire)(kafka, redis, topic, vgroup)
        with closing(lease.sink):
            last = lease.stored
            if last is not None and last.checkpoint.command == command:
                stored = last
            else:
                sequence = last.checkpoint.sequence + 1 if last else 1
                wanted = replace(change(lease), identity=lease.identity, sequence=sequence, command=command)
                try:
                    stored = lease.sink.commit([], wanted)
                except ReacquireError:
                    continue
        try:
            redis.save(vgroup, stored)
        except RetryError as error:
            raise RetryError(
                f"{error}. Vgroup {vgroup} is changed in Kafka, and an idle bridge follows within minutes"
            ) from None
        return stored
    raise RetryError(
        f"Vgroup {vgroup} could not be changed in {_TRIES} tries. See `tmq-bridge offsets show`, and repeat"
    )


def forget(kafka: CheckpointStore, redis: OffsetStore, vgroup: int) -> None:
    """Removes the checkpoint of a vgroup that no longer exists."""
    with closing(kafka.open_sink(vgroup)) as sink:
        sink.forget()
    redis.forget(vgroup)


def _seize(kafka: CheckpointStore, redis: OffsetStore, topic: Topic, vgroup: int) -> Lease:
    """Like `acquire` without its checks. It takes the newest checkpoint that either store has."""
    identity = Identity(topic.cluster, topic.database, kafka.cluster())
    sink = kafka.open_sink(vgroup)
    try:
        in_redis = redis.load().checkpoints.get(vgroup)
        return Lease(sink, identity, newest(kafka.read(vgroup, None), in_redis), topic.vgroups)
    except BaseException:
        sink.close()
        raise
