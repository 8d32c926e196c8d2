"""Repairs one hole: reads its stored rows, and sends those that the journal does not show Kafka to have."""

import logging
from dataclasses import replace
from functools import reduce

from bridge.mirror.holes import NO_JOURNAL, Cause, Hole, merged
from bridge.mirror.ports import Chunk, Output
from bridge.records.digest import EARLIEST, LATEST, Mark, relabelled
from bridge.repair.chunked import ChunkedRepair, Means
from bridge.repair.index import JournalIndex
from bridge.repair.judging import Judged, SqlAnswer
from bridge.repair.matching import Sorter
from bridge.repair.named_row_reader import NamedRowReader
from bridge.repair.replacing import REPLACING, passed_over, replacement, to_replace
from bridge.repair.sending import Sender
from bridge.repair.stored import StoredRows
from bridge.repair.table_reader import ChunkEnd, TableReader, times_of
from bridge.repair.verdicts import RowFinding, RowVerdict
from bridge.tdengine.errors import LostTagError

log = logging.getLogger(__name__)

_LACKING = frozenset({RowFinding.MISSING, RowFinding.DIFFERENT, RowFinding.IN_PARTS})
_WANTED: dict[Cause, frozenset[RowFinding]] = {
    # An overwrite may lie in the gap, and consumers have applied the delete to rows that are still stored.
    "gap": _LACKING | {RowFinding.DOUBTED},
    "delete": _LACKING | {RowFinding.DOUBTED},
    "columns": _LACKING | {RowFinding.DOUBTED},
    "bad_row": frozenset({RowFinding.DEAD_LETTER}),
}


class HoleRepair(ChunkedRepair):
    """The hole's cursor holds all its progress, so any worker can go on from any checkpoint."""

    def __init__(self, means: Means, hole: Hole) -> None:
        super().__init__(means)
        self.wanted = _WANTED.get(hole.cause, _LACKING)
        self._hole = self._opened = hole
        self._replaces = means.context.mapping.changelog and hole.cause in REPLACING
        self._reader: TableReader | NamedRowReader = TableReader(means, self.catalog)
        if hole.cause == "verify":
            self._reader = NamedRowReader(self._reader, means.clock)
        self._sender = Sender(
            means.context, means.vgroup, "history", retries_bad_rows=hole.cause == "bad_row"
        )
        self._chunk_end = ChunkEnd(None, 0)
        self._still_bad: list[Hole] = []
        self._has_lost_filter = False
        self._began_at: int | None = None
        """The journal's end before the first chunk. None if the journal has lost the hole's first entries."""

    def open_index(self) -> JournalIndex | None:
        if self.means.open_journal is None:
            return None
        hole, journal = self._hole, self.means.open_journal()
        # A replacement sends every row, and needs to know only what is written while it reads.
        start, wanted_from = journal.start(), journal.end() if self._replaces else hole.journal_from or 0
        if start > wanted_from:
            self._began_at = None
        elif self._began_at is None:
            self._began_at = journal.end()
        # Excused rows were never sent. The copied ones lie behind the cursor, and may be billions.
        left_out = [Mark.EXCUSED]
        if hole.cursor and hole.cause not in ("verify", "bad_row"):
            left_out.append(Mark.COPIED)
        first, last = times_of(hole)
        # Only a hole of bad rows is sure to name no supertable and no pattern.
        tables = [table.encode() for table in hole.tables] if hole.cause == "bad_row" else []
        sorter = Sorter(tables or None, min(first, LATEST), max(last, EARLIEST), left_out)
        return JournalIndex(journal, sorter, max(start, wanted_from))

    def read_answers(self) -> list[SqlAnswer]:
        if self._has_lost_bad_rows:
            return []
        try:
            answers, self._chunk_end = self._reader.read(self._hole)
        except LostTagError:
            log.warning(
                "%s/%d cannot tell which tables are new to it: a tag of its earlier filter is gone",
                *(self.means.context.mapping.name, self.means.vgroup),
            )
            answers, self._has_lost_filter = [], True
        if self._replaces or self._hole.cause == "verify":
            return to_replace(answers, StoredRows(self.means.context, self.catalog), self.means.clock.time())
        return answers

    def conclude(self, judged: list[Judged]) -> Chunk:
        if self._has_lost_bad_rows:
            return Chunk(Output(), replace(self._opened, journal_from=NO_JOURNAL), is_last=True)
        output, hole = Output(), self._hole
        if self._has_lost_filter:
            output.holes.append(Hole("unverified", (), hole.from_time, hole.to_time))
            return Chunk(output, None, is_last=True)
        self._sender.prepare_copies([each.answer for each in judged])
        for each in judged:
            output.extend(self._send(each))
            overtaken = self.overtaken(each)
            if each.answer.replaces is not None and (left := overtaken + passed_over(each)):
                output.holes.append(self._replace_later(left))
            elif overtaken:
                output.holes.append(self._give_up(overtaken))
        cursor, share, bad_names = self._chunk_end
        if bad_names:
            output.holes.append(Hole("bad_name", bad_names))
        self._hole = replace(hole, cursor=cursor or "", rows=hole.rows + output.rows, share=share)
        if hole.cause == "bad_row":
            return self._keep_bad_rows(output, is_last=cursor is None)
        return Chunk(output, None if cursor is None else self._hole, is_last=cursor is None)

    @property
    def _has_lost_bad_rows(self) -> bool:
        return self._hole.cause == "bad_row" and self._began_at is None

    def _send(self, judged: Judged) -> Output:
        output, answer, lacking = Output(), judged.answer, self.lacking(judged)
        if answer.replaces is not None:
            deletes, rows = replacement(judged)
            output = self._sender.delete(deletes, is_copy=True)
            output.extend(self._sender.copy(answer, rows))
            output.journal = relabelled(output.journal, Mark.COPIED)
        elif self._hole.cause in ("verify", "bad_row"):
            for finding, rows in lacking.items():
                output.extend(self._sender.repair(answer, rows, finding))
        else:
            output = self._sender.copy(answer, [row for rows in lacking.values() for row in rows])
            output.journal = relabelled(output.journal, Mark.COPIED)
        output.history_rows = output.rows
        self._reader.sizes.encoded(output.rows + output.dead_letters, output.size)
        return output

    def _keep_bad_rows(self, output: Output, is_last: bool) -> Chunk:
        """Leaves the hole as it is until the last chunk, and then replaces it by the rows that are still bad.

        After a crash the next try begins again. The journal tells it which rows this one has sent.
        """
        bad = self._still_bad + [hole for hole in output.holes if hole.cause == "bad_row"]
        self._still_bad = [reduce(merged, bad)] if bad else []
        output.holes = [hole for hole in output.holes if hole.cause != "bad_row"]
        if not is_last:
            return Chunk(output, self._opened, is_last=False)
        output.holes += [replace(hole, journal_from=self._began_at) for hole in self._still_bad]
        return Chunk(output, None, is_last=True)

    def _replace_later(self, verdicts: list[RowVerdict]) -> Hole:
        """Writers move on to later timestamps, so each further replacement is narrower than the last."""
        hole, later = self._hole, _around("delete", verdicts)
        if (hole.from_time, hole.to_time) == (later.from_time, later.to_time):
            return self._give_up(list(set(verdicts)))
        return replace(later, rows_per_s=hole.rows_per_s)

    def _give_up(self, verdicts: list[RowVerdict]) -> Hole:
        log.warning(
            "%s/%d could not copy %d rows, since they changed each time that they were read",
            *(self.means.context.mapping.name, self.means.vgroup, len(verdicts)),
        )
        return replace(_around("unverified", verdicts), lacking=len(verdicts))


def _around(cause: Cause, verdicts: list[RowVerdict]) -> Hole:
    tables = tuple(sorted({verdict.key.table.decode() for verdict in verdicts}))
    times = [verdict.key.time for verdict in verdicts]
    return Hole(cause, tables, min(times), max(times) + 1)
