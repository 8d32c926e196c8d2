"""The order in which a transaction's records go to the producer. `send_order.pxi` has the reasons."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from bridge.kafka.feed import Waves
from bridge.mirror.ports import Batch
from bridge.output.records import Records

Part = tuple[Batch, range]
"""A batch, and the indexes of those of its records that belong to one wave."""

_NO_LIMIT = 2**40
_HEADER_FRAME = 4
_KEY_AND_HEADERS = 256
# A limit below these is ignored, because waiting for each of many tiny waves would cost more than it saves.
_LEAST_BYTES = 1 << 16
_LEAST_RECORDS = 1000


class Schedule:
    """Divides a transaction's records into waves that suit a producer with these properties.

    Each record is in exactly one wave. Records of a topic that have the same key, or no key, stay in their
    order. It keeps nothing from one transaction to the next.

    Thread: that of the sink which owns it.
    """

    def __init__(
        self,
        properties: dict[str, Any],
        partitions_of: Callable[[str], int],
        factor: int,
        limit_of: Callable[[str], int],
    ) -> None:
        """The producer's limits are `factor` times those in `properties`.

        Records other than rows may not compress, so their batches grow only to `limit_of(topic)` bytes.
        """
        self._limit_of = limit_of
        self._factor = factor
        self._partitions_of = partitions_of
        self._limits = (
            _limit(properties["batch.size"], 1, _LEAST_BYTES),
            # The checkpoint takes one place in the queue.
            _limit(properties["queue.buffering.max.messages"], 1, _LEAST_RECORDS) - 1,
            _limit(properties["queue.buffering.max.kbytes"], 1024, _LEAST_BYTES),
        )

    def waves(self, batches: Sequence[Batch]) -> list[list[Part]]:
        """The caller delivers each wave before it produces the next. Sorts encoded records in place."""
        batch_bytes, most, queue_bytes = (_NO_LIMIT,) * 3 if _share_a_topic(batches) else self._limits
        # The records that are no rows need places in the queue too.
        others = sum(len(batch.records) for batch in batches if not isinstance(batch.records, Records))
        # A queued record takes much memory, so only a transaction that has grown fills the larger queue.
        factor, total = self._factor, sum(len(batch.records) for batch in batches)
        most = min(max(total * 3 // 5, most), factor * most)
        waves = Waves(
            self._partitions_of, factor * batch_bytes, most - min(others, most // 10), factor * queue_bytes
        )

        def room_of(topic: str) -> int:
            return max(batch_bytes, min(factor * batch_bytes, self._limit_of(topic)))

        parts = defaultdict(list)
        filling: dict[str, tuple[int, int]] = {}
        for batch in batches:
            if isinstance(batch.records, Records):
                header_bytes = sum(
                    _HEADER_FRAME + len(name) + len(text or "") for name, text in batch.headers
                )
                ends = waves.arrange(batch.records, header_bytes)
            else:
                ends = _spread(batch, filling, room_of)
            for wave, (start, end) in enumerate(pairwise([0, *ends])):
                if start < end:
                    parts[wave].append((batch, range(start, end)))
        return [parts[wave] for wave in sorted(parts)]


def _spread(batch: Batch, filling: dict[str, tuple[int, int]], room_of: Callable[[str], int]) -> list[int]:
    """Where each wave ends among records that are no rows. `filling` has each topic's last wave and bytes.

    A large transaction's journal fills several batches of one partition. Beside the rows' waves, those take
    no round trips of their own.
    """
    ends: list[int] = []
    for index, (topic, _, value, _) in enumerate(batch.records):
        wave, size = filling.get(topic, (0, 0))
        own = len(value) + _KEY_AND_HEADERS
        if size and size + own > room_of(topic):
            wave, size = wave + 1, 0
        filling[topic] = wave, size + own
        ends += [index] * (wave - len(ends))
    return [*ends, len(batch.records)]


def _limit(value: object, unit: int, least: int) -> int:
    number = int(text) * unit if (text := str(value)).isdecimal() else 0
    return number if number >= least else _NO_LIMIT


def _share_a_topic(batches: Sequence[Batch]) -> bool:
    """Whether an event or a dead letter goes to a topic that also gets rows.

    They are divided into waves apart from the rows, and could overtake some. So such a transaction is sent
    as one wave.
    """
    rows = {topic for b in batches if isinstance(b.records, Records) for topic in b.records.topics}
    others = (record[0] for b in batches if not isinstance(b.records, Records) for record in b.records)
    return bool(rows) and not rows.isdisjoint(others)
