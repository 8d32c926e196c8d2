"""The records of an audit's journal. A body is a chunk of `records/journal.pyx`, or a note of the audit."""

import struct
from dataclasses import dataclass
from enum import IntFlag

from bridge.mirror.desk import Step

RECORD_BYTES = 128 << 10
_VERSION = 1
# Version, flags, vgroup, scope, start, end, errand, and the missing, different and surplus rows.
_HEAD = struct.Struct("<BBiIqqQIII")


class Flag(IntFlag):
    FIRST = 1
    LAST = 2
    """These two mark a transaction's first and last record."""
    GAP = 4
    """The transaction has passed WAL that expired unread."""
    NOTE = 8
    """Its body is the audit's own state, and not a chunk of entries."""


@dataclass(frozen=True, slots=True)
class JournalRecord:
    offset: int
    written_at: float
    body: bytes
    flags: int
    scope: int
    start: int
    end: int
    errand: int
    missing_rows: int
    different_rows: int
    surplus_rows: int


def values_of(vgroup: int, scope: int, step: Step) -> list[bytes]:
    output, errand = step.output, step.errand
    bodies = [(Flag.NOTE, note) for note in (errand.notes if errand else ())]
    bodies += [(Flag(0), body) for body in _joined(output.journal)]
    fields = vgroup, scope, step.start, step.end, errand.id if errand else 0
    counts = output.missing_rows, output.different_rows, output.surplus_rows
    values = []
    for number, (kind, body) in enumerate(bodies, 1):
        flags = kind + Flag.FIRST * (number == 1) + Flag.LAST * (number == len(bodies))
        values.append(_HEAD.pack(_VERSION, flags + Flag.GAP * bool(output.gaps), *fields, *counts) + body)
    return values


def record_of(vgroup: int, offset: int, written_at: float, value: bytes) -> JournalRecord | None:
    """None for another vgroup's record, and for a later release's. The audit notices the latter as a hole."""
    if len(value) < _HEAD.size or value[0] != _VERSION:
        return None
    _, flags, writer, *fields = _HEAD.unpack_from(value)
    return (
        JournalRecord(offset, written_at, value[_HEAD.size :], flags, *fields) if writer == vgroup else None
    )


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
