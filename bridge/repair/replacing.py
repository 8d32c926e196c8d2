"""Has a chunk of stored rows take the place of whatever a changelog's consumers have at those times.

A delete of the chunk's times goes first, and its rows follow in the same transaction. So a copy never lacks
more than a chunk, and nobody needs to know what it held before.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bridge.mirror.holes import Cause
from bridge.records.delete_records import Delete
from bridge.records.digest import EARLIEST
from bridge.repair.judging import Judged, Range, SqlAnswer
from bridge.repair.stored import StoredRows
from bridge.repair.verdicts import RowVerdict

REPLACING: tuple[Cause, ...] = ("backfill", "filter", "delete", "columns", "gap")
"""During these holes, a consumer may have missed deletes as well as rows."""


def to_replace(answers: list[SqlAnswer], stored: StoredRows, unix_time: float) -> list[SqlAnswer]:
    """Gives each answer that covers some ranges the part of them that is to be deleted."""
    # Rows that KEEP has removed stay with consumers, who may keep them for longer.
    kept_from = stored.kept_from(unix_time) if any(answer.covers for answer in answers) else EARLIEST
    return [_marked(answer, stored, kept_from) if answer.covers else answer for answer in answers]


def replacement(judged: Judged) -> tuple[list[Delete], list[int]]:
    """Gives the deletes, and the places of the rows that follow them.

    A row that was written since the answer was read has its own record already, so both leave it out.
    """
    answer = judged.answer
    overtaken = [verdict for verdict in judged.verdicts if verdict.is_overtaken]
    held = defaultdict(set)
    for verdict in overtaken:
        held[verdict.key.table].add(verdict.key.time)
    deletes = [
        Delete(answer.selection.family.name, each.table.decode(), first, last)
        for each in answer.replaces or ()
        for first, last in _around(each, held[each.table])
    ]
    stale = {verdict.stored.number for verdict in overtaken if verdict.stored}
    return deletes, [row for row in range(answer.scan.rows) if row not in stale]


def passed_over(judged: Judged) -> list[RowVerdict]:
    """Gives the rows that were left out, and at whose times a consumer may still have something deleted.

    That is a column which the new record does not name, or a row with another composite key.
    """
    has_key = judged.answer.selection.description.composite_key
    return [
        verdict for verdict in judged.verdicts if verdict.is_overtaken and (has_key or not verdict.is_whole)
    ]


def _marked(answer: SqlAnswer, stored: StoredRows, kept_from: int) -> SqlAnswer:
    spans: dict[bytes, tuple[int, int]] = {}
    for table, first, last in answer.covers:
        least, most = spans.get(table, (first, last))
        spans[table] = min(least, first), max(most, last)
    # A name may have passed to another supertable's table, whose records can be in the same partition.
    members = stored.members(answer.selection, list(spans))
    own = {table for table in spans if table in members or not stored.exists(table)}
    clipped = (each._replace(first=max(each.first, kept_from)) for each in answer.covers)
    return replace(answer, spans=spans, replaces=[each for each in clipped if each.table in own])


def _around(whole: Range, held: set[int]) -> Iterator[tuple[int, int]]:
    first = whole.first
    for time in sorted(time for time in held if whole.first <= time <= whole.last):
        if first < time:
            yield first, time - 1
        first = time + 1
    if first <= whole.last:
        yield first, whole.last
