from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Producer

from bridge.output.records import Records

OBSTACLE: str | None
"""Why records cannot be handed to the installed librdkafka directly, or None if they can."""

class Waves:
    """Divides one transaction's records into waves, which are delivered one after the other.

    A wave has at most one librdkafka batch for each partition, and fits the producer's queue.
    `send_order.pxi` says why. Call `arrange` for the transaction's records in the order in which they
    must arrive.

    Thread: the vgroup's worker.
    """

    def __init__(
        self, partitions_of: Callable[[str], int], batch_bytes: int, max_records: int, max_bytes: int
    ) -> None: ...
    def arrange(self, records: Records, header_bytes: int) -> list[int]:
        """Sorts the records in place by wave and partition, and returns the index at which each wave ends.

        The records of a partition keep their order. If the topic has gained partitions since
        `partitions_of` counted them, the records of each key still keep theirs.
        """

class Feed:
    """A producer, and a way into it that needs neither the GIL nor a Python object for each record.

    `make` must create exactly one client, on the calling thread, from the properties that it is given.
    Transactions, flushing and errors remain the job of `producer`.

    Thread: the vgroup's worker.
    """

    producer: Producer
    direct: bool
    """False if there is an `OBSTACLE`. `send` then takes nothing, and the caller must use `producer`."""

    def __init__(self, make: Callable[[dict[str, Any]], Producer], properties: dict[str, Any]) -> None: ...
    def take_end_txns(self) -> int | None:
        """How many EndTxn requests were sent since the last call, repeats included. None unless `direct`."""

    def send(
        self,
        records: Records,
        first: int,
        end: int,
        headers: Sequence[tuple[str, str | bytes | None]],
        partitions: Sequence[int],
    ) -> int:
        """Produces from `first` up to `end`, and returns the index of the first record that was not taken.

        It never waits, and stops at the first record that librdkafka refuses, as when its queue is full.
        librdkafka copies what it takes. `partitions` are for records without a key, in the order of
        `records.topics`.
        """
