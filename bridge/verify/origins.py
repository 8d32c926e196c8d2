"""Tells from a record's headers whose it is, and which reading of the WAL produced it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from confluent_kafka import Message

from bridge.verify.row_store import SendReason, origin_text
from bridge.verify.topics import Offsets, Place

_RANGE = re.compile(rb"(\d{1,9})/(\d{1,18})-(\d{1,18})")
# One message's records are produced in one go, while a new owner takes longer than this to start.
_PAUSE_MS = 1000


@dataclass(frozen=True, slots=True)
class RecordOrigin:
    ours: bool | None
    """Whether this site's mapping sent the records. None if no header says."""
    is_live: bool
    partition_id: int
    late: bool
    text: bytes


@dataclass(slots=True)
class _Writer:
    """One vgroup of one site, in one partition."""

    source: bytes
    delivery: int
    time_ms: int
    gaps: int


@dataclass(slots=True)
class _Partition:
    number: int
    mark: int
    next: int = 0
    headers: Any = None
    origin: RecordOrigin | None = None
    writers: dict[bytes, _Writer] = field(default_factory=dict)
    gaps: int = 0
    unfinished: set[bytes] = field(default_factory=set)
    """The writers that may have a transaction open."""
    markers: int = 0
    """How many of those have ended it, as far as unseen offsets tell."""


class Origins:
    """A row that its writer sent twice within one TMQ message gives two identical records, and so does a
    message that was mirrored twice. Only in the second case does a transaction end between them.
    """

    def __init__(self, prefix: bytes, marks: Offsets, has_produce_times: bool) -> None:
        self._prefix = prefix
        self._marks = marks
        self._has_produce_times = has_produce_times
        self._partitions: dict[Place, _Partition] = {}
        self._deliveries = count()

    def parts(self, place: Place, run: list[Message]) -> Iterator[tuple[RecordOrigin, list[Message]]]:
        """Splits a run where the comparison began, and gives each part's origin. Needs every run in order."""
        offset = run[0].offset() or 0
        early = self._marks.get(place, 0) - offset
        for part in (run[:early], run[early:]) if 0 < early < len(run) else (run,):
            yield self.of(place, offset, part[0], len(part)), part
            offset += len(part)

    def of(self, place: Place, offset: int, message: Message, records: int = 1) -> RecordOrigin:
        """Gives the origin of a run of records that begins with `message`."""
        partition = self._partitions.get(place)
        if partition is None:
            partition = self._partitions[place] = _Partition(
                len(self._partitions), self._marks.get(place, 0), offset
            )
        headers = message.headers()
        if (
            partition.origin is None
            or headers != partition.headers
            or offset != partition.next
            or offset == partition.mark
        ):
            partition.headers = headers
            partition.origin = self._origin(partition, offset, dict(headers or ()), message.timestamp()[1])
        partition.next = offset + records
        return partition.origin

    def _origin(
        self, partition: _Partition, offset: int, headers: dict[str, Any], time_ms: int
    ) -> RecordOrigin:
        source, purpose = headers.get("tmq.source") or b"", _purpose(headers)
        ours, is_live = source.startswith(self._prefix) if source else None, purpose is SendReason.LIVE
        found = _RANGE.fullmatch(source, len(self._prefix)) if ours and is_live else None
        wal = (int(found[1]), int(found[2]), int(found[3])) if found else None
        delivery = self._delivery(partition, offset - partition.next, source, time_ms)
        place = partition.number, offset >= partition.mark
        return RecordOrigin(ours, is_live, *place, origin_text(*place, purpose, wal, delivery))

    def _delivery(self, partition: _Partition, unseen: int, source: bytes, time_ms: int) -> int:
        partition.gaps += unseen > 0
        partition.markers += unseen
        if partition.markers >= len(partition.unfinished):
            partition.unfinished.clear()
            partition.markers = 0
        name = source.rpartition(b"/")[0]
        last = partition.writers.get(name)
        if last and last.source == source and name in partition.unfinished:
            paused = self._has_produce_times and time_ms - last.time_ms >= _PAUSE_MS
            if not (paused and partition.gaps > last.gaps):
                last.time_ms, last.gaps = time_ms, partition.gaps
                return last.delivery
        if name in partition.unfinished:
            # This writer has begun another message. One of the transaction markers counted so far may have
            # been its own, so that one cannot be counted for another writer.
            partition.markers = max(partition.markers - 1, 0)
        partition.unfinished.add(name)
        partition.writers[name] = _Writer(source, next(self._deliveries), time_ms, partition.gaps)
        return partition.writers[name].delivery


def _purpose(headers: dict[str, Any]) -> SendReason:
    if "tmq.repair" in headers:
        return SendReason.WAS_DIFFERENT if headers["tmq.repair"] == b"different" else SendReason.WAS_MISSING
    return SendReason.COPY if "tmq.backfill" in headers else SendReason.LIVE
