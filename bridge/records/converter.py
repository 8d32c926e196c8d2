"""Turns one vgroup's messages into records: scan, resolve, encode."""

import math
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass, field

from bridge.blocks.scan import Scan, scan_payload
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Message, Output
from bridge.mirror.table_filter import TableFilter
from bridge.records.changelog import TableChangelog
from bridge.records.context import MappingContext
from bridge.records.directory import Directory
from bridge.records.emitter import Emitter
from bridge.records.encode import Table
from bridge.records.fill import Filler
from bridge.records.following import Follower
from bridge.records.hole_stables import stables_of
from bridge.records.membership import Membership
from bridge.records.rejected import RejectedInserts
from bridge.records.tables import Tables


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
    """What goes before its rows."""
    output: Output = field(default_factory=Output)
    strays: Output = field(default_factory=Output)
    """In a changelog, the deletes of dropped tables whose rows were converted again."""
    left_out: set[str] = field(default_factory=set)
    """The dropped tables whose rows it leaves out, because they could no longer be judged."""


class RowConverter:
    """A `Converter`. Only the vgroup's worker thread calls it, with messages in the WAL's order.

    It caches what it learns about tables, and relies on the messages' events to tell when that ends. So a
    caller that skips part of the WAL must call `gap`, or make a new converter.
    """

    def __init__(self, context: MappingContext, vgroup: int) -> None:
        self._context = context
        self._mapping = context.mapping
        self._vgroup = vgroup
        self._directory = Directory(context, vgroup)
        self._membership = Membership(context, self._directory)
        self._tables = Tables(context, self._directory, self._membership)
        self._emitter = Emitter(context)
        self._filler = Filler(context.topic.database, context.catalog)
        self._rejected = RejectedInserts()
        self.changelog = None
        if lists := context.table_lists:
            self.changelog = TableChangelog(context, lists, vgroup, self._tables, self._membership)
        self._follower = Follower(
            context, vgroup, self._directory, self._membership, self._tables, self._rejected, self.changelog
        )
        self.look_ups = 0
        self._looked_up: set[str] = set()
        self._unconfirmed: list[_Converted] = []
        """The messages since the first look-up that is not confirmed."""

    def list_tables(self) -> None:
        if self._context.reads_database:
            self._directory.list_tables()

    def convert(self, message: Message) -> Output:
        output = self._convert(message)
        self._follower.done()
        return output

    def _convert(self, message: Message) -> Output:
        source = self._source(message.start, message.end)
        self._directory.dropped_later = message.dropped_later
        if self._mapping.meta_topic:
            self._membership.seed()
        output = self._follower.follow(message, source) if message.meta else Output()
        if not message.payload:
            if self.changelog:
                output.extend(self.changelog.take())
            return output
        scan = scan_payload(message.payload)
        counts = None if message.only is None and not message.without else message.counts
        converted = _Converted(
            scan, self._tables_of(scan, counts), counts, message.dropped_later, message.start, source, output
        )
        rows = self._rows(converted, again=False)
        if self.changelog:
            # A table that is in the cache has been listed.
            if self._tables.has_news:
                self.changelog.sending(_families(scan, converted.tables), source)
                self._tables.has_news = False
            converted.events.extend(self.changelog.take())
        converted.output.extend(self._output_of(converted, rows))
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
        self._follower.forget_everything()
        if self.changelog:
            self.changelog.compare_at = -math.inf
        source = self._source(start, end)
        document = {"kind": "gap", "reason": "the WAL expired unread", "start": start, "end": end}
        return Output(self._emitter.letters(source, source, document), gaps=1)

    def mirrored(self, tables: Collection[str], dropped_after: float = math.inf) -> list[str]:
        return self._membership.possibly_mirrored(tables, dropped_after)

    def stables_of(self, hole: Hole, now: TableFilter) -> tuple[str, ...]:
        return stables_of(hole, self._directory, now)

    def _source(self, start: int, end: int) -> str:
        return f"{self._context.site}/{self._context.topic.name}/{self._vgroup}/{start}-{end}"

    def _tables_of(self, scan: Scan, counts: Callable[[str], bool] | None) -> list[Table]:
        try:
            return self._tables.of(scan, counts)
        finally:
            if self._tables.looked_up:
                self.look_ups += 1
                self._looked_up.update(self._tables.looked_up)
                self._tables.looked_up.clear()

    def _output_of(self, converted: _Converted, rows: Output) -> Output:
        output = Output()
        for part in (converted.events, rows, converted.strays):
            output.extend(part)
        converted.left_out |= self._membership.left_out
        self._membership.left_out.clear()
        output.unread_drops = len(converted.left_out)
        return output

    def _rows(self, converted: _Converted, again: bool) -> Output:
        scan, tables = self._filled(converted)
        tables = self._rejected.without(scan, tables, converted.start, converted.source)
        return self._emitter.emit(scan, tables, converted.source, again=again)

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
        """Looks up only the dropped tables again, since the caches have followed later events meanwhile."""
        names = [name.decode(errors="replace") for name in converted.scan.tables()]
        pairs = list(zip(names, converted.tables, strict=True))
        stale = {name for name, table in pairs if name in dropped or table.family.name in dropped}
        if stale := set(filter(converted.counts, stale)):
            self._directory.dropped_later = converted.dropped_later | dropped
            again = self._tables_of(converted.scan, stale.__contains__)
            converted.tables = [
                new if name in stale else old for (name, old), new in zip(pairs, again, strict=True)
            ]
            rows = self._rows(converted, again=True)
            if self.changelog:
                families = _families(converted.scan, converted.tables)
                dropped_families = {name: families[name] for name in stale & families.keys()}
                converted.strays.extend(self.changelog.strays(dropped_families, converted.source))
            converted.output.become(self._output_of(converted, rows))


def _families(scan: Scan, tables: list[Table]) -> dict[str, str]:
    """Gives the family of each mirrored table."""
    pairs = dict(zip(scan.tables(), tables, strict=True)).items()
    return {
        name.decode(errors="replace"): table.family.name for name, table in pairs if table.family.mirrored
    }
