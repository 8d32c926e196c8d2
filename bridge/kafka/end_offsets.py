"""Tells how far a consumer must read to have the rows that a vgroup has committed."""

from collections.abc import Callable, Sequence

from bridge.kafka.cluster import Cluster
from bridge.kafka.deletions import Deletions
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.ports import Batch, EndOffset, Sink
from bridge.output.records import Records


class TrackingSink:
    """A `Sink` that notes which topics it commits to, so that only those are asked for their ends again.

    Nothing is stored for this. The first answer has all of the mapping's topics, and so whatever the
    vgroup's earlier owners wrote. `fitting` lists the topics in Kafka that fit its `kafka_topic`.

    Thread: the vgroup's worker.
    """

    def __init__(
        self, sink: Sink, cluster: Cluster, deletions: Deletions, fitting: Callable[[], set[str]]
    ) -> None:
        self._sink = sink
        self._cluster = cluster
        self._deletions = deletions
        self._fitting = fitting
        self._ends: dict[tuple[str, int], int] | None = None
        self._written: set[str] = set()
        """Since `_ends` was brought up to date."""

    def commit(self, batches: Sequence[Batch], checkpoint: Checkpoint) -> Committed:
        for records in (batch.records for batch in batches):
            self._written.update(records.topics if isinstance(records, Records) else (r[0] for r in records))
        return self._sink.commit(batches, checkpoint)

    def forget(self, batches: Sequence[Batch] = ()) -> None:
        self._sink.forget(batches)

    def close(self) -> None:
        self._sink.close()

    def end_offsets(self) -> list[EndOffset]:
        """The present end of each partition that may have the vgroup's rows, unless it is empty."""
        topics = self._deletions.topics()
        written = self._written & topics
        # Versions before 0.3.0 kept no record of their topics.
        asked = self._cluster.partitions(topics | self._fitting() if self._ends is None else written)
        # One that is not listed was deleted, or is so new that this broker has not heard of it.
        for topic in written - asked.keys():
            if info := self._cluster.await_topic(topic):
                asked[topic] = info.partitions
        self._ends = (self._ends or {}) | self._cluster.ends(asked)
        self._written.clear()
        return [EndOffset(*place, offset) for place, offset in sorted(self._ends.items()) if offset]
