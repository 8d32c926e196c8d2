from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Producer

from bridge.records.encode import Records

class Waves:
    """Of one transaction. A wave has at most one batch for each partition, and fits the producer's queue."""

    def __init__(
        self, partitions_of: Callable[[str], int], batch_bytes: int, max_records: int, max_bytes: int
    ) -> None: ...
    def arrange(self, records: Records, header_bytes: int) -> list[int]:
        """Sorts them by wave and partition, and returns where they end for each wave so far.

        A partition's records keep their order. If its topic's count is out of date, each key's still do.
        """

class Feed:
    """A producer, and a way into it that needs neither the GIL nor a Python object for each record."""

    producer: Producer
    direct: bool
    """False with a librdkafka that hides its functions or loads no plug-ins. `send` then takes nothing."""

    def __init__(self, make: Callable[[dict[str, Any]], Producer], properties: dict[str, Any]) -> None: ...
    def send(
        self,
        records: Records,
        first: int,
        end: int,
        headers: Sequence[tuple[str, str | bytes | None]],
        partitions: Sequence[int],
    ) -> int:
        """Produces from `first` up to `end`, and returns the index of the first record that was not taken.

        `partitions` are for records without a key, in the order of `records.topics`.
        """
