"""Compares ranges that the audit suspects row by row, and sends, corrects or reports what it finds."""

import logging
from collections import Counter, defaultdict

from bridge.mirror.ports import Chunk, Comparison, Output, Purpose
from bridge.mirror.wording import listed
from bridge.records import events, journal
from bridge.records.delete_records import Delete
from bridge.records.digest import EARLIEST, LATEST, Kind, Mark, relabelled, stored_entries
from bridge.records.event_records import event_records
from bridge.repair.chunked import ChunkedRepair, Means
from bridge.repair.index import JournalIndex
from bridge.repair.judging import Judged, SqlAnswer, judge_answer
from bridge.repair.matching import Sorter
from bridge.repair.range_reader import RangeReader
from bridge.repair.sending import Sender
from bridge.repair.stored import StoredRows
from bridge.repair.verdicts import RowFinding, RowVerdict

log = logging.getLogger(__name__)

_NOT_STORED = RowFinding.SURPLUS, RowFinding.EXPIRED


class RowComparison(ChunkedRepair):
    """Keeps no progress: after a crash the audit finds the ranges again, less what was committed."""

    def __init__(self, means: Means, comparison: Comparison) -> None:
        super().__init__(means)
        assert means.open_journal is not None
        self._open_journal = means.open_journal
        self._comparison = comparison
        self._purpose = comparison.purpose
        self._stored = StoredRows(means.context, self.catalog)
        if self._purpose.only_journals:
            self._stored = self._stored.without_tag_filter()
        if comparison.doubts_tmq:
            self.wanted = {RowFinding.MISSING, RowFinding.DIFFERENT, RowFinding.IN_PARTS, RowFinding.DOUBTED}
        elif means.context.topic.kind == "query":
            # Such a topic shows an unwritten column as NULL, so each partial insert would look different.
            self.wanted = {RowFinding.MISSING}
        else:
            self.wanted = {RowFinding.MISSING, RowFinding.DIFFERENT}
        self._unproven = set[RowFinding]()
        """A changelog promises an exact copy, so it also gets the rows that may well be right."""
        if means.context.mapping.changelog and self._purpose is Purpose.REPAIR:
            self._unproven = {RowFinding.IN_PARTS, RowFinding.DOUBTED} - self.wanted
        self._reader: RangeReader | None = None
        self._expiring: JournalIndex | None = None
        """The part of the journal that a carry-over leaves behind."""
        self._sender = Sender(means.context, means.vgroup, "audit")

    def open_index(self) -> JournalIndex:
        return JournalIndex(self._open_journal(), self._sorter(), self._comparison.since)

    def read(self, pending: list[bytes]) -> bool:
        if self._purpose is Purpose.CARRY_OVER and self._expiring is None:
            old = self._open_journal()
            self._expiring = JournalIndex(old, self._sorter(), old.start(), self._comparison.since)
        return (self._expiring is None or self._expiring.load()) and super().read(pending)

    def read_answers(self) -> list[SqlAnswer]:
        assert self.index is not None
        self._reader = self._reader or RangeReader(self._stored, self.index, self._comparison.ranges)
        return self._reader.read()

    def conclude(self, judged: list[Judged]) -> Chunk:
        assert self._reader is not None
        output, lacking = Output(), Counter[bytes]()
        for each in judged:
            if self._expiring is not None:
                each = self._carried_over(each, self._expiring)
            self._comparison.left.update(verdict.key.table for verdict in self.overtaken(each))
            current = [verdict for verdict in each.verdicts if not verdict.is_overtaken]
            if self.means.context.mapping.changelog:
                current = _apart_from_overtaken_times(current, each)
                output.extend(self._remove_and_resend(each.answer, current))
            lacking.update(verdict.key.table for verdict in current if verdict.finding in self.wanted)
            output.extend(self._send(each))
            output.journal += self._corrections(current)
            output.extend(self._surplus(current))
        self._report(lacking)
        return Chunk(output, None, is_last=self._reader.advance())

    def close(self) -> None:
        if self._expiring is not None:
            self._expiring.close()
        super().close()

    def _sorter(self) -> Sorter:
        ranges = self._comparison.ranges
        names = {each.table for each in ranges} | {each.source.encode() for each in ranges}
        first = min((each.first for each in ranges), default=EARLIEST)
        return Sorter(names, first, max((each.last for each in ranges), default=LATEST), ())

    def _carried_over(self, judged: Judged, expiring: JournalIndex) -> Judged:
        """Leaves out the rows that no part of the journal has. They are lost, and a repair must find them."""
        earlier = judge_answer(judged.answer, expiring, expiring.new_epoch()).verdicts
        lost = {verdict.key for verdict in earlier if verdict.finding is RowFinding.MISSING}
        carried = [v for v in judged.verdicts if not (v.key in lost and v.finding in self.wanted)]
        return Judged(judged.answer, [], carried)

    def _send(self, judged: Judged) -> Output:
        output, answer = Output(), judged.answer
        for finding, rows in self.lacking(judged).items():
            if self._purpose is Purpose.REPAIR:
                sent = self._sender.repair(answer, rows, finding)
                if finding is RowFinding.MISSING:
                    sent.missing_rows = sent.rows
                else:
                    sent.different_rows = sent.rows
                output.extend(sent)
            elif self._purpose.only_journals:
                entries = stored_entries(journal.pick(answer.scan, sorted(rows)), answer.selection.family)
                output.journal += relabelled(entries, Mark.EXCUSED)
        return output

    def _remove_and_resend(self, answer: SqlAnswer, verdicts: list[RowVerdict]) -> Output:
        """Deletes the records whose rows are not stored, and sends the rows that no digest can vouch for."""
        gone = {(v.key.table, v.key.time) for v in verdicts if v.finding in _NOT_STORED}
        if gone:
            kept_from = self._stored.kept_from(self.means.clock.time())
            gone = {(table, time) for table, time in gone if time >= kept_from}
        rows = {v.stored.number for v in verdicts if v.stored and v.finding in self._unproven}
        if gone and answer.scan.rows and answer.selection.description.composite_key:
            # A delete takes every row of its timestamp.
            times = (int.from_bytes(cell or b"", "little", signed=True) for cell in answer.scan.column(0))
            keys = enumerate(zip(answer.scan.column(-1), times, strict=True))
            rows |= {row for row, key in keys if key in gone}
            if self._purpose is Purpose.REPAIR:
                rows -= {v.stored.number for v in verdicts if v.stored and v.finding in self.wanted}
        family = answer.selection.family.name
        deletes = [Delete(family, table.decode(), time, time) for table, time in sorted(gone)]
        output = self._sender.delete(deletes, is_copy=False)
        output.extend(self._sender.copy(answer, sorted(rows)))
        return output

    def _corrections(self, verdicts: list[RowVerdict]) -> list[bytes]:
        """Cancels what is explained, such as an overwritten row, so that the audit's sums agree again."""
        writer = journal.Writer()
        for verdict in verdicts:
            rows, checksum, mark = -verdict.listed_rows, -verdict.listed_checksum, 0
            if verdict.finding in self.wanted or verdict.finding in self._unproven:
                # The row's new entry takes the place of all earlier ones.
                if self._purpose is Purpose.REPORT or not (rows or checksum):
                    continue
            elif verdict.sums_agree:
                continue
            elif verdict.stored:
                rows, checksum = rows + 1, checksum + verdict.stored.checksum
            elif self._stored.has_every_removal:
                # Under a filter, a row can be absent from the answer and yet be stored.
                mark = Mark.ABSENT
            writer.entry(Kind.CORRECTION, *verdict.key, checksum, rows, mark)
        return writer.chunks()

    def _surplus(self, verdicts: list[RowVerdict]) -> Output:
        keys = sorted(verdict.key for verdict in verdicts if verdict.finding is RowFinding.SURPLUS)
        if not keys or not self._stored.has_every_removal or self._purpose.only_journals:
            return Output()
        kept_from, times = self._stored.kept_from(self.means.clock.time()), defaultdict(list)
        for key in keys:
            if key.time >= kept_from:
                times[key.table.decode()].append(key.time)
        output = Output(surplus_rows=sum(map(len, times.values())))
        if not times:
            return output
        context, source = self.means.context, self._sender.source
        if topic := context.mapping.meta_topic:
            found = [events.surplus_event(table, of_table) for table, of_table in times.items()]
            output.extend(
                event_records(context, topic, found, self.means.vgroup, self._comparison.offset, source)
            )
        else:
            for table, of_table in times.items():
                document = {"kind": "surplus", "reason": "these records' rows are not stored", "table": table}
                output.extend(self._sender.letter(document | events.surplus_details(of_table)))
        text = "The audit has found %s records of %s whose rows TDengine logged and did not store"
        self._say(logging.WARNING, text, output.surplus_rows, sorted(times))
        return output

    def _report(self, lacking: Counter[bytes]) -> None:
        if not lacking or self._purpose.only_journals:
            return
        if self._purpose is Purpose.REPORT:
            self._comparison.left.update(lacking)
            text = "The audit has found %s stored rows of %s that Kafka lacks"
        else:
            text = "The audit has sent %s stored rows of %s, which TMQ had not delivered"
        # A table that was given up has been warned of, and is repaired every few seconds.
        level = logging.DEBUG if self._comparison.doubts_tmq else logging.WARNING
        self._say(level, text, lacking.total(), sorted(table.decode() for table in lacking))

    def _say(self, level: int, text: str, rows: int, tables: list[str]) -> None:
        name = self.means.context.mapping.name
        log.log(level, "%s/%d: %s", name, self.means.vgroup, text % (f"{rows:,}", listed(tables)))


def _apart_from_overtaken_times(current: list[RowVerdict], judged: Judged) -> list[RowVerdict]:
    """Leaves a record for later if its delete would take a newer row that has another composite key."""
    held = {(v.key.table, v.key.time) for v in judged.verdicts if v.is_overtaken}
    return [v for v in current if v.finding not in _NOT_STORED or (v.key.table, v.key.time) not in held]
