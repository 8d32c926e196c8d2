from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Producer

from bridge.records.encode import Records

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
        headers: Sequence[tuple[str, str | bytes | None]],
        partitions: Sequence[int],
    ) -> int:
        """Produces from `first` on, and returns the index of the first record that was not taken.

        `partitions` are for records without a key, in the order of `records.topics`.
        """
