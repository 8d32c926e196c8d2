"""Turns one vgroup's messages into records: scan, resolve, encode."""

import logging
import math
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from bridge.blocks.columns import Column, DamagedError
from bridge.blocks.scan import Scan, scan_payload
from bridge.errors import RetryError
from bridge.mirror.ports import Message, Output
from bridge.records import events
from bridge.records.conversion import Conversion
from bridge.records.digest import note_change
from bridge.records.directory import Directory
from bridge.records.emitter import Emitter
from bridge.records.encode import Table
from bridge.records.event_records import event_records
from bridge.records.fill import Filler
from bridge.records.journal import Writer
from bridge.records.membership import Membership
from bridge.records.rejected import RejectedInserts
from bridge.records.tables import Tables

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Converted:
    """A message with rows, and all that it takes to convert it again."""

    scan: Scan
    tables: list[Table]
    counts: Callable[[str], bool] | None
    dropped_later: frozenset[str]
    start: int
    source: str
    events: Output
    output: Output = field(default_factory=Output)


class RowConverter:
    """A `Converter`. Only the vgroup's worker thread calls it, with messages in the WAL's order.

    It caches what it learns about tables, and relies on the messages' events to tell when that ends. So a
    caller that skips part of the WAL must call `gap`, or make a new converter.
    """

    def __init__(self, shared: Conversion, vgroup: int) -> None:
        self._shared = shared
        self._mapping = shared.mapping
        self._vgroup = vgroup
        self._directory = Directory(shared, vgroup)
        self._membership = Membership(shared, self._directory)
        self._tables = Tables(shared, self._directory, self._membership)
        self._emitter = Emitter(shared)
        self._filler = Filler(shared.topic.database, shared.catalog)
        self._rejected = RejectedInserts()
        self.look_ups = 0
        self._looked_up: set[str] = set()
        self._unconfirmed: list[_Converted] = []
        """The messages since the first look-up that is not confirmed."""

    def list_tables(self) -> None:
        if self._shared.reads_database:
            self._directory.list_tables()

    def convert(self, message: Message) -> Output:
        output = Output()
        source = self._source(message.start, message.end)
        self._directory.dropped_later = message.dropped_later
        if self._mapping.meta_topic:
            self._membership.seed()
        if message.meta:
            self._follow_changes(output, message, source)
        if not message.payload:
            return output
        scan = scan_payload(message.payload)
        counts = None if message.only is None and not message.without else message.counts
        converted = _Converted(
            scan, self._tables_of(scan, counts), counts, message.dropped_later, message.start, source, output
        )
        converted.output.extend(self._output_of(converted))
        if self.look_ups:
            self._unconfirmed.append(converted)
        return converted.output

    def revise(self, dropped: frozenset[str]) -> None:
        doubtful = dropped & self._looked_up
        for name in doubtful:
            self._tables.forget(name, dropped=False)
            self._membership.forget(name)
        for converted in self._unconfirmed:
            # A name that the message already knew as dropped has since passed to a later table.
            if news := doubtful - converted.dropped_later:
                self._convert_again(converted, news)
        for converted in self._unconfirmed:
            converted.dropped_later |= dropped

    def confirm(self) -> None:
        self.look_ups = 0
        self._looked_up.clear()
        self._unconfirmed.clear()

    def gap(self, start: int, end: int) -> Output:
        # The skipped range may have changed any table.
        self._forget_everything()
        source = self._source(start, end)
        document = {"kind": "gap", "reason": "the WAL expired unread", "start": start, "end": end}
        return Output(self._emitter.letters(source, source, document), gaps=1)

    def mirrored(self, tables: Collection[str], dropped_after: float = math.inf) -> list[str]:
        return self._membership.possibly_mirrored(tables, dropped_after)

    def _source(self, start: int, end: int) -> str:
        return f"{self._shared.site}/{self._shared.topic.name}/{self._vgroup}/{start}-{end}"

    def _tables_of(self, scan: Scan, counts: Callable[[str], bool] | None) -> list[Table]:
        try:
            return self._tables.of(scan, counts)
        finally:
            if self._tables.looked_up:
                self.look_ups += 1
                self._looked_up.update(self._tables.looked_up)
                self._tables.looked_up.clear()

    def _output_of(self, converted: _Converted) -> Output:
        output = Output()
        output.extend(converted.events)
        output.extend(self._rows(converted))
        output.unread_drops, self._membership.left_out = self._membership.left_out, 0
        return output

    def _rows(self, converted: _Converted) -> Output:
        scan, tables = self._filled(converted)
        tables = self._rejected.without(scan, tables, converted.start, converted.source)
        return self._emitter.emit(scan, tables, converted.source)

    def _filled(self, converted: _Converted) -> tuple[Scan, list[Table]]:
        scan = converted.scan
        if self._mapping.on_partial == "keep":
            return scan, converted.tables
        for _ in range(3):
            if filled := self._filler.fill(scan, converted.tables):
                return filled
            self._tables.clear()
            converted.tables = self._tables_of(scan, converted.counts)
        raise RetryError("A table's columns keep changing while its partial inserts are completed")

    def _convert_again(self, converted: _Converted, dropped: Set[str]) -> None:
        """The other tables keep what they had, since the caches have followed later events meanwhile."""
        names = [name.decode(errors="replace") for name in converted.scan.tables()]
        pairs = list(zip(names, converted.tables, strict=True))
        stale = {name for name, table in pairs if name in dropped or table.family.name in dropped}
        if stale := set(filter(converted.counts, stale)):
            self._directory.dropped_later = converted.dropped_later | dropped
            again = self._tables_of(converted.scan, stale.__contains__)
            converted.tables = [
                new if name in stale else old for (name, old), new in zip(pairs, again, strict=True)
            ]
            converted.output.become(self._output_of(converted))

    def _forget_everything(self) -> None:
        self._tables.reset()
        self._directory.clear()
        self._membership.clear()
        self._rejected.clear()

    def _follow_changes(self, output: Output, message: Message, source: str) -> None:
        try:
            changes = events.changes_of(message.meta)
        except DamagedError:
            if self._mapping.meta_topic:
                raise
            log.warning("An event in %s cannot be read, so all tables are looked up again", source)
            self._forget_everything()
            self._journal(output, [None])
            return
        self._journal(output, changes)
        for change in changes:
            self._rejected.follow(change, message.start)
        # Events that come with rows are those of the tables that the inserts made.
        by_insert = bool(message.payload)
        if not self._mapping.meta_topic:
            for change in changes:
                self._apply(change, by_insert)
            return
        wanted = []
        for run in _runs(changes):
            counted = [change for change in run if not by_insert or message.counts(change.table or "")]
            # A table is judged while it is known: after its creation, and before its drop. A SET TAG is
            # sent if the table meets the tag filter on either side of it.
            kind = run[0].kind
            before = set() if kind == "create" else self._membership.in_topic(counted)
            for change in run:
                self._apply(change, by_insert)
            after = self._membership.in_topic(counted) if kind in ("create", "set_tag") else set()
            wanted += [counted[index] for index in sorted(before | after)]
        if wanted:
            found = [events.event_of(change, partial(self._declared_tags, change)) for change in wanted]
            topic = self._mapping.meta_topic
            output.extend(event_records(self._shared, topic, found, self._vgroup, message.start, source))

    def _journal(self, output: Output, changes: Sequence[events.Change | None]) -> None:
        if self._shared.keeps_journal:
            writer = Writer()
            for change in changes:
                note_change(writer, change)
            output.journal += writer.chunks()

    def _apply(self, change: events.Change, by_insert: bool) -> None:
        """Ends whatever is cached about the thing that had this name."""
        kind, table = change.kind, change.table
        if kind == "delete":
            return
        if table is None:
            # TMQ names no table when its client fails to decode a statement.
            self._forget_everything()
            return
        self._tables.forget(table, dropped=kind == "drop")
        self._membership.forget(table)
        if change.table_type == "super":
            if kind == "set_tag":
                self._membership.clear()
            self._directory.stable_changed(table, dropped=kind == "drop")
        elif kind == "drop":
            self._directory.forget(table)
        elif kind == "create" and self._shared.has_all_tables:
            (self._directory.inserted if by_insert else self._directory.created)(table, change.stable)

    def _declared_tags(self, change: events.Change) -> tuple[Column, ...]:
        table = change.table or ""
        if change.table_type == "super":
            return self._tables.description(table).tags
        stable = change.stable or self._membership.stables_of([table]).get(table)
        return self._tables.description(stable).tags if stable else ()


def _runs(changes: list[events.Change]) -> list[list[events.Change]]:
    """Neighbours of one kind, which one look-up can judge together."""
    return [list(run) for _, run in groupby(changes, lambda change: change.kind)]
