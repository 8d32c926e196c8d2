"""The records of an audit's journal. A body is a chunk of `records/journal.pyx`, or a note of the audit."""

import struct
from dataclasses import dataclass
from enum import IntFlag

from bridge.errors import RetryError
from bridge.kafka.packing import pack, unpack
from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.holes import Cause, of_cause
from bridge.mirror.mailbox import Step

RECORD_BYTES = 128 << 10
# Format 2 adds a digest to each row's entry. The head is the same.
_FORMATS = (1, 2)
# Format, flags, vgroup, scope, start, end, 8 unused bytes, and the missing, different and surplus rows.
_HEAD = struct.Struct("<BBiIqq8xIII")


class JournalExpiredError(RetryError):
    """Kafka no longer has the part of the journal that was asked for."""


class Flag(IntFlag):
    FIRST = 1
    LAST = 2
    """These two mark a transaction's first and last record."""
    GAP = 4
    """The transaction has passed WAL that expired unread."""
    NOTE = 8
    """Its body is the audit's own state, and not a chunk of entries."""
    HISTORY = 16
    """A copy of all stored rows begins, and the journal from here on will list each of them."""
    HISTORY_COPIED = 32
    """The transaction has ended such a copy."""
    PACKED = 64
    """Its chunk is in the order of `packing.pyi`."""


@dataclass(frozen=True, slots=True)
class JournalRecord:
    offset: int
    written_at: float
    body: bytes
    flags: int
    scope: int
    start: int
    end: int
    """The positions before and after its transaction. If the next one starts elsewhere, rows were skipped."""
    missing_rows: int
    different_rows: int
    surplus_rows: int


def values_of(vgroup: int, scope: int, step: Step) -> list[bytes]:
    output, common = step.output, Flag(0)
    history = of_cause(step.before.holes, "history")
    if output.gaps:
        common |= Flag.GAP
        if step.gap_copies_all and of_cause(step.after.holes, "gap"):
            common |= Flag.HISTORY
    elif history and history[0].journal_from is None:
        # Later on, the copy passes over rows that an earlier part of the journal lists.
        common |= Flag.HISTORY
    copy: Cause = "gap" if step.gap_copies_all and of_cause(step.before.holes, "gap") else "history"
    if of_cause(step.before.holes, copy) and not of_cause(step.after.holes, copy):
        common |= Flag.HISTORY_COPIED
    bodies = [(common | Flag.NOTE, note) for note in step.notes]
    bodies += [(common | Flag.PACKED, pack(body)) for body in _joined(output.journal)]
    fields = vgroup, scope, position_of(step.before), position_of(step.after)
    counts = output.missing_rows, output.different_rows, output.surplus_rows
    values = []
    for number, (flags, body) in enumerate(bodies, 1):
        if number == 1:
            flags |= Flag.FIRST
        if number == len(bodies):
            flags |= Flag.LAST
        values.append(_HEAD.pack(_FORMATS[-1], flags, *fields, *counts) + body)
    return values


def position_of(checkpoint: Checkpoint) -> int:
    """A checkpoint's place as one number: twice its offset, and one less if a cut puts it before that."""
    return 2 * checkpoint.offset - 1 if checkpoint.cut else 2 * checkpoint.offset


def record_of(vgroup: int, offset: int, written_at: float, value: bytes) -> JournalRecord | None:
    """Parses a record. Gives None for another vgroup's, and for a later release's."""
    if len(value) < _HEAD.size or value[0] not in _FORMATS:
        return None
    _, flags, writer, *fields = _HEAD.unpack_from(value)
    if writer != vgroup:
        return None
    body = value[_HEAD.size :]
    return JournalRecord(offset, written_at, unpack(body) if flags & Flag.PACKED else body, flags, *fields)


def _joined(chunks: list[bytes]) -> list[bytes]:
    """At least one body, since a transaction with no rows is a step too."""
    groups, size = [list[bytes]()], 0
    for chunk in chunks:
        if size + len(chunk) > RECORD_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(chunk)
        size += len(chunk)
    return [b"".join(group) for group in groups]
