"""One comparison of a mapping's rows in TDengine with its records in Kafka.

The order matters while rows are written: note Kafka's ends, read TDengine, let the bridge catch up, read
Kafka. A row can then differ without a fault only if one of its records lies beyond the ends noted first.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.config.table_names import exclusion
from bridge.errors import StopError
from bridge.verify.catalog_scope import CatalogScope
from bridge.verify.catch_up import CatchUp, Flow
from bridge.verify.coverage import coverage, coverage_notes
from bridge.verify.dead_letters import DeadLetters
from bridge.verify.events import Events
from bridge.verify.formats import Formats
from bridge.verify.judge import Circumstances, Horizon, Judge
from bridge.verify.mirrored import MirroredRows
from bridge.verify.origins import Origins
from bridge.verify.report import Basis, Report
from bridge.verify.row_status import REPAIRABLE, RowStatus
from bridge.verify.row_store import RowStore, unpack_key
from bridge.verify.scope import Scope, Span
from bridge.verify.session import SqlSession
from bridge.verify.stored import StoredRowLoader
from bridge.verify.topics import Offsets, Topics

T = TypeVar("T")
Row = tuple[str, int, int | bytes | None]
"""A table, a timestamp, and any composite key as TDengine stores it."""

# Most rows in flight arrive within this time. The full wait is only for a difference that remains, since a
# quiet vgroup can take a minute to report that it has caught up.
_SHORT_WAIT_S = 3
_CLOCK_SKEW_MS = 60_000
_ROW_TIME_SAMPLE = 1000
_PROGRESS_STEP = 10_000
# A repair has its rows in memory.
_MOST_REPAIRED = 1_000_000


class StageListener(Protocol):
    def stage(self, name: str, total: int | None) -> None: ...

    def advance(self, steps: int) -> None: ...


@dataclass(frozen=True, slots=True)
class Request:
    span: Callable[[int], Span]
    """Gives the times to compare, in the precision that it is told the database has."""
    append_only: bool
    wait_s: float
    lists_broken: bool = False


@contextmanager
def compare(
    settings: Settings, mapping: MappingSettings, request: Request, progress: StageListener
) -> "Iterator[Verification]":
    """Gives a comparison that has run. Its rows stay on disk until the block ends."""
    started = time.time()
    with closing(SqlSession(settings.tdengine)) as session, RowStore() as store:
        topics = Topics(settings)
        catalog = CatalogScope(session, settings, mapping)
        scope = catalog.scope()
        marks = topics.ends({*scope.topics, *filter(None, [mapping.meta_topic])})
        # The tables are listed again: one that was created since the first listing may already have records
        # below the ends just noted.
        scope = catalog.scope() if scope.kind == "database" or mapping.has_table_topics else scope
        basis = Basis(settings.name, started, session.catalog.dialect().version)
        comparison = Verification(settings, mapping, request, progress, scope, topics, marks, store)
        comparison.run(session, basis)
        yield comparison


class Verification:
    report: Report
    flow: Flow

    def __init__(
        self,
        settings: Settings,
        mapping: MappingSettings,
        request: Request,
        progress: StageListener,
        scope: Scope,
        topics: Topics,
        marks: Offsets,
        store: RowStore,
    ) -> None:
        self._settings = settings
        self._mapping = mapping
        self._request = request
        self._progress = progress
        self._scope = scope
        self._topics = topics
        self._store = store
        self._span = span = request.span(scope.precision)
        prefix, formats = f"{settings.name}/{mapping.source}/".encode(), Formats(settings, topics)
        origins = Origins(prefix, marks, mapping.kafka_timestamp == "produce")
        self._rows = MirroredRows(mapping, scope, span, formats, origins, store)
        self._letters = DeadLetters(prefix, mapping, scope, span, store)
        self._events = Events(prefix, formats, marks)
        self._row_ends: Offsets = {}
        self._letter_ends: Offsets = {}
        self._event_ends: Offsets = {}
        self._arrived: set[Row] = set()
        self.broken: dict[Row, RowStatus] = {}
        """The rows that a repair can mend, if the request wants them."""
        self.stables = self._rows.stables

    def run(self, session: SqlSession, basis: Basis) -> None:
        stored = StoredRowLoader(session, self._mapping, self._scope, self._span)
        self._progress.stage("Reading TDengine", stored.estimate())
        stored_rows = stored.read(self._store, self._progress.advance)
        catch_up = CatchUp(self._settings, self._mapping.name, self._scope)
        for until_s in sorted({0, min(_SHORT_WAIT_S, self._request.wait_s), self._request.wait_s}):
            self._progress.stage("Waiting for the bridge", None)
            flow = catch_up.wait(until_s, lambda: self._progress.advance(0))
            self._read_kafka()
            report = self._judge(basis, stored_rows, flow)
            if flow in (Flow.THROUGH, Flow.AT_REST) or not (
                report.behind or report.count(*report.repairable)
            ):
                break
        starts = self._topics.starts(self._row_ends)
        report.kafka_offsets = {place: (starts[place], end) for place, end in self._row_ends.items()}
        report.wal_offsets = {vgroup: catch_up.offsets.get(vgroup) for vgroup in self._scope.vgroups}
        report.coverage = coverage(self._mapping, self._scope, self._request.append_only)
        self.report, self.flow = report, flow

    def arrived(self) -> set[Row]:
        """Reads on in Kafka, and gives the broken rows that have got a record since they were judged."""
        ends = self._topics.ends(self._scope.topics)
        self._rows.read(self._topics.read_runs(self._row_ends, ends), lambda _: None)
        self._row_ends = ends
        self._arrived.update(self.broken.keys() & {self._row(*row) for row in self._store.new_records()})
        return self._arrived

    def _row(self, table: str, ticks: int, key: Any) -> Row:
        charset = self._mapping.charset
        if isinstance(key, str):
            key = key.encode("utf-8" if charset == "bytes" else charset, errors="replace")
        return table, ticks, key

    def _read_kafka(self) -> None:
        """Reads rows, dead letters and events, from where the last reading ended."""
        topics, mapping = self._topics, self._mapping
        ends = topics.ends(self._scope.topics)
        starts = topics.starts(ends) | self._row_ends
        self._progress.stage("Reading Kafka", sum(ends.values()) - sum(starts.values()))
        self._rows.read(topics.read_runs(self._row_ends, ends), self._progress.advance)
        self._row_ends = ends
        self._read_letters()
        ends = topics.ends(filter(None, [mapping.meta_topic]))
        self._events.read(topics.read(self._event_ends, ends))
        self._event_ends = ends

    def _read_letters(self) -> None:
        try:
            ends = self._topics.ends([self._settings.dead_letter_topic(self._mapping)])
            self._letters.read(self._topics.read(self._letter_ends, ends))
            self._letter_ends = ends
        except StopError:
            # A user who has not asked for dead letters may have no right to read their topic. Going on is
            # safe, since letters can only excuse a missing row.
            if (
                self._mapping.writes_dead_letters
                and {"on_bad_row", "on_gap"} & self._mapping.model_fields_set
            ):
                raise

    def _judge(self, basis: Basis, stored_rows: int, flow: Flow) -> Report:
        store, rows, broken = self._store, self._rows, self.broken
        broken.clear()
        self._progress.stage("Pairing rows", None)
        report = Report(
            mapping=self._mapping.name,
            basis=basis,
            precision=self._scope.precision,
            span=self._span,
            stored_rows=stored_rows,
            records=rows.records,
            foreign_records=rows.foreign,
            unreadable_records=rows.unreadable,
            unreadable_examples=rows.unreadable_examples,
            verified=store.settle(rows.changelog.tables, rows.changelog.may_change),
            repairable=(*REPAIRABLE, RowStatus.EXTRA) if self._mapping.changelog else REPAIRABLE,
        )
        judge = Judge(self._circumstances(), store.shapes)
        self._progress.stage("Comparing", store.open_count())
        by_row = groupby(store.open_entries(), attrgetter("table_id", "ticks", "row_key"))
        for (table_id, ticks, key), entries in self._counted(by_row):
            family, table = store.tables[table_id]
            for outcome, faults in judge.rule(family, table, ticks, entries):
                if flow is Flow.BEHIND and outcome in (*REPAIRABLE, RowStatus.EXTRA):
                    outcome, report.behind = RowStatus.IN_FLIGHT, True
                report.add(outcome, table, ticks, key, faults)
                if (
                    outcome in report.repairable
                    and self._request.lists_broken
                    and len(broken) < _MOST_REPAIRED
                ):
                    broken[self._row(table, ticks, unpack_key(key))] = outcome
        report.notes += self._notes(report, flow)
        return report

    def _circumstances(self) -> Circumstances:
        scope, request = self._scope, self._request
        has_events = bool(self._event_ends) and not any(self._topics.starts(self._event_ends).values())
        return Circumstances(
            events=self._events,
            changelog=self._rows.changelog if self._mapping.changelog else None,
            changes_known=request.append_only or has_events or self._mapping.changelog,
            leaves_filter=not request.append_only and any(family.condition for family in scope.families),
            has_no_unset=scope.kind == "query" or self._mapping.format == "tdengine-json",
            omits_nulls=self._mapping.format in ("line", "tdengine-line"),
            fills=self._mapping.on_partial == "fill",
            kept_from=scope.ticks((time.time() - scope.keep_s) * 1000 + _CLOCK_SKEW_MS),
            horizons=self._horizons(),
        )

    def _horizons(self) -> dict[str, Horizon]:
        """Rows are not written before their own time, so a row newer than Kafka's oldest must be there."""
        mapping, scope = self._mapping, self._scope
        topics = scope.topics
        if mapping.topic.allow_compaction:
            return dict.fromkeys(topics, Horizon(Span().end, RowStatus.COMPACTED))
        horizons: dict[str, Horizon] = {}
        if mapping.start == "latest":
            started = scope.ticks((self._rows.first_produced_ms or time.time() * 1000) + _CLOCK_SKEW_MS)
            horizons = dict.fromkeys(topics, Horizon(started, RowStatus.BEFORE_START))
        sample = 1 if mapping.kafka_timestamp == "produce" else _ROW_TIME_SAMPLE
        for topic, until_ms in self._topics.expired_until_ms(self._row_ends, sample).items():
            horizons[topic] = Horizon(scope.ticks(until_ms + _CLOCK_SKEW_MS), RowStatus.PAST_RETENTION)
        return horizons

    def _notes(self, report: Report, flow: Flow) -> Iterator[str]:
        mapping = self._mapping
        if flow.value and (report.behind or report.count(*report.repairable)):
            yield flow.value
        if self._letters.gaps and report.count(*report.repairable):
            yield f"The bridge has recorded {self._letters.gaps:,} ranges of WAL that expired unread."
        if report.count(RowStatus.MAYBE_DELETED, RowStatus.TAGS_DIFFER) and not mapping.meta_topic:
            yield (
                "Only a `meta_topic`, of a `database` or of a topic WITH META, tells deletes and changed "
                "tags from faults. If the database has no deletes and no changed tags, add --append-only."
            )
        if report.count(RowStatus.MAYBE_REPEATED) and not mapping.source_header:
            yield "Only `source_header: true` tells a repeat from a row that was written again."
        if cut := sorted(
            {t for finding in report.findings.values() for t in finding.tables if "\ufffd" in t}
        ):
            remedy = exclusion(cut[0])
            if self._scope.kind == "query":
                remedy = "The bridge's log has a filter that leaves it out"
            yield f"The name of table {cut[0]!r} is not UTF-8, so no record has it. {remedy}."
        yield from coverage_notes(mapping, self._scope)

    def _counted(self, items: Iterable[T]) -> Iterator[T]:
        for number, item in enumerate(items, 1):
            if not number % _PROGRESS_STEP:
                self._progress.advance(_PROGRESS_STEP)
            yield item
