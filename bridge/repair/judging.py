"""Compares one answer's stored rows with the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.blocks.scan import Scan
from bridge.records.digest import Kind, stored_entries
from bridge.repair.index import JournalIndex
from bridge.repair.matching import Matcher
from bridge.repair.selection import Selection
from bridge.repair.verdicts import ListedEntry, RowFinding, RowKey, RowVerdict, StoredRow, judge


class Range(NamedTuple):
    """One table's timestamps, with both ends included."""

    table: bytes
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class SqlAnswer:
    """The stored rows that one statement has given."""

    selection: Selection
    scan: Scan
    spans: dict[bytes, tuple[int, int]] | None = None
    """If set, it has every stored row of these tables from the first to the last timestamp given for each."""
    finding: RowFinding = RowFinding.MISSING
    """What a row counts as if the journal does not list it."""
    covers: Sequence[Range] = ()
    """Where its reader has moved on: no later answer has a row in these ranges, unless one is written."""
    replaces: Sequence[Range] | None = None
    """If set, these ranges are deleted from a changelog, and then all its rows are sent."""

    @property
    def families(self) -> dict[str, str]:
        """The family of each table that has a row here."""
        names = set(self.scan.column(-1)) if self.scan.rows else ()
        return {(name or b"").decode(errors="replace"): self.selection.family.name for name in names}


@dataclass(frozen=True, slots=True)
class Judged:
    """An answer's rows, less those that the journal lists once and with their stored values."""

    answer: SqlAnswer
    unlisted: list[int]
    """The places of rows that the journal knows nothing about, and that nothing has overtaken."""
    verdicts: list[RowVerdict]


def judge_answer(answer: SqlAnswer, index: JournalIndex | None, read_in: int) -> Judged:
    """`read_in` is the index's epoch in which the answer was read."""
    if index is None:
        return Judged(answer, list(range(answer.scan.rows)), [])
    matcher = Matcher(stored_entries(answer.scan, answer.selection.family), answer.spans)
    stable, changes = answer.selection.table.encode(), index.changes
    is_changed = False
    for table, (first, last) in matcher.spans.items():
        is_changed |= changes.latest(table, stable) > read_in
        removed_in = changes.latest(table, stable, (Kind.DELETED, Kind.DROPPED))
        for run in index.runs(table, first, last):
            matcher.add(table, run, removed_in)
    # A comparison reports the table of each row that it finds missing, so it needs their keys too.
    judges_all = is_changed or (answer.spans is not None and answer.replaces is None)
    is_lossy = bool(answer.selection.description.lossy)
    verdicts = []
    for key, row, entries in matcher.unmatched(judges_all):
        stored, listed = row and StoredRow(*row), [ListedEntry(*entry) for entry in entries]
        verdicts.append(judge(RowKey(*key), stored, listed, changes, stable, read_in, is_lossy))
    return Judged(answer, [] if judges_all else matcher.unlisted(), verdicts)
