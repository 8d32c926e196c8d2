"""The order in which a transaction's records go to the producer. `waves.pxi` has the reasons."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from bridge.kafka.feed import Waves
from bridge.mirror.ports import Batch
from bridge.output.records import Records

Part = tuple[Batch, range]

_NO_LIMIT = 2**40
_HEADER_FRAME = 4
# Waiting between waves that small would cost more than it saves.
_LEAST_BYTES = 1 << 16
_LEAST_RECORDS = 1000


class Schedule:
    def __init__(self, properties: dict[str, Any], partitions_of: Callable[[str], int]) -> None:
        self._partitions_of = partitions_of
        self._limits = (
            _limit(properties["batch.size"], 1, _LEAST_BYTES),
            # The checkpoint takes one place in the queue.
            _limit(properties["queue.buffering.max.messages"], 1, _LEAST_RECORDS) - 1,
            _limit(properties["queue.buffering.max.kbytes"], 1024, _LEAST_BYTES),
        )

    def waves(self, batches: Sequence[Batch]) -> list[list[Part]]:
        """Each is to be delivered before the next is produced. Encoded records are sorted in place."""
        limits = (_NO_LIMIT,) * 3 if _share_a_topic(batches) else self._limits
        waves, parts = Waves(self._partitions_of, *limits), defaultdict(list)
        for batch in batches:
            ends = [len(batch.records)]
            if isinstance(batch.records, Records):
                header_bytes = sum(
                    _HEADER_FRAME + len(name) + len(text or "") for name, text in batch.headers
                )
                ends = waves.arrange(batch.records, header_bytes)
            for wave, (start, end) in enumerate(pairwise([0, *ends])):
                if start < end:
                    parts[wave].append((batch, range(start, end)))
        return [parts[wave] for wave in sorted(parts)]


def _limit(value: object, unit: int, least: int) -> int:
    number = int(text) * unit if (text := str(value)).isdecimal() else 0
    return number if number >= least else _NO_LIMIT


def _share_a_topic(batches: Sequence[Batch]) -> bool:
    """Events and dead letters go in the first wave, where they would pass rows of their own topic."""
    rows = {topic for b in batches if isinstance(b.records, Records) for topic in b.records.topics}
    others = (record[0] for b in batches if not isinstance(b.records, Records) for record in b.records)
    return bool(rows) and not rows.isdisjoint(others)
