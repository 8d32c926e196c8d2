"""Compares suspect ranges row by row, and has the worker commit what follows from that."""

import logging
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from bridge.audit.link import Link
from bridge.audit.stored import StoredRows
from bridge.audit.verdicts import Finding, Key, Verdict, is_row, judge, touched
from bridge.blocks.scan import Scan
from bridge.history.selection import Selection
from bridge.mirror.desk import Errand
from bridge.mirror.ports import Output
from bridge.mirror.wording import listed
from bridge.records import events, journal
from bridge.records.digest import ABSENT, ANY_TABLE, EARLIEST, LATEST, Entry, Kind, digester
from bridge.records.emitter import Emitter
from bridge.records.encode import Table
from bridge.records.event_records import event_records
from bridge.records.journal import Balance, Writer

log = logging.getLogger(__name__)

# These bound the memory of one round, and the size of its transaction.
MAX_ROWS = 20_000
_MAX_BYTES = 16 << 20
_MAX_ENTRIES = 100_000
_MAX_TABLES = 500
_MAX_TRIES = 3
_ABSENT = Finding.SURPLUS, Finding.REMOVED
_HEADERS = {Finding.MISSING: b"missing", Finding.DIFFERENT: b"different"}


class Purpose(Enum):
    """What becomes of a stored row that Kafka lacks."""

    REPAIR = auto()
    REPORT = auto()
    EXCUSE = auto()
    """It is older than the audit's beginning, so it is journalled without being sent."""
    CARRY_OVER = auto()
    """It is journalled again, if the part of the journal that is about to be left behind has it."""

    @property
    def only_journals(self) -> bool:
        return self in (Purpose.EXCUSE, Purpose.CARRY_OVER)


@dataclass(frozen=True, slots=True)
class Suspect:
    source: str
    table: bytes
    first: int
    last: int
    rows: int
    """An estimate."""
    tries: int = 0
    """The rounds in which the worker has refused one of its missing rows."""


@dataclass(frozen=True, slots=True)
class _Fetched:
    suspects: list[Suspect]
    selection: Selection
    scan: Scan


class Settling:
    """One comparison of one vgroup, on the audit's thread. It takes the suspects in rounds of bounded size.

    A round (1) reads the stored rows, (2) lets the worker catch up, so that each of them is in the journal
    unless TMQ has lost it, (3) reads the journal, and (4) hands the worker the rows that it lacks. The worker
    refuses them if one was written again after step 1, since the row in hand may then be out of date.
    """

    def __init__(
        self, name: str, vgroup: int, link: Link, stored: StoredRows, purpose: Purpose, since: int
    ) -> None:
        """The journal has no entry for the suspects before the offset `since`."""
        self.left: Counter[bytes] = Counter()
        """By table, the rows that Kafka still lacks afterwards."""
        self._name = name
        self._vgroup = vgroup
        self._link = link
        self._stored = stored
        self._shared = shared = stored.shared
        self._purpose = purpose
        self._since = since
        self._source = f"{shared.site}/{shared.topic.name}/{vgroup}/audit"
        self._emitters = {kind: Emitter(shared, [("tmq.repair", mark)]) for kind, mark in _HEADERS.items()}

    def run(self, suspects: Iterable[Suspect]) -> Iterator[None]:
        work = deque(_batches(suspects))
        while work:
            with self._link.desk.watching() as recent:
                if fetched := self._fetch(work):
                    self._link.catch_up()
                    self._round(fetched, work, recent)
            yield

    def _fetch(self, work: deque[list[Suspect]]) -> list[_Fetched]:
        fetched: list[_Fetched] = []
        tables, room = set[bytes](), 1.0
        while work and room > 0 and tables.isdisjoint(suspect.table for suspect in work[0]):
            batch = work.popleft()
            if (selection := self._stored.selection(batch[0].source)) is None:
                continue
            first, last = min(s.first for s in batch), max(s.last for s in batch)
            limit = max(1, min(MAX_ROWS, _MAX_BYTES // selection.description.row_bytes))
            names = [suspect.table.decode() for suspect in batch]
            scan = selection.of_tables(names, first, last, limit + 1 if _can_split(batch) else 2**31)
            if scan.rows > limit and _can_split(batch):
                work.extendleft(_split(batch, [selection.time_at(scan, row) for row in (0, limit)]))
                continue
            # A table may have been made again under another supertable, and have its rows there.
            members = self._stored.members(selection, [suspect.table for suspect in batch])
            if present := [suspect for suspect in batch if suspect.table in members]:
                fetched.append(_Fetched(present, selection, scan))
            tables.update(suspect.table for suspect in batch)
            room -= max(scan.rows, len(batch), sum(s.rows for s in batch) // 4) / limit
        return fetched

    def _round(self, fetched: list[_Fetched], work: deque[list[Suspect]], recent: list[bytes]) -> None:
        suspects = {suspect.table: suspect for part in fetched for suspect in part.suspects}
        stables = {table: suspect.source.encode() for table, suspect in suspects.items()}
        wanted = Balance()
        for name in (ANY_TABLE, *stables.values()):
            # No timestamp lies in this range, so only deletes, drops and creates count under these names.
            wanted.want(name, LATEST, EARLIEST)
        for table, suspect in suspects.items():
            wanted.want(table, suspect.first, suspect.last)
        entries: list[Entry] = []
        rows = 0
        for record in self._link.ledger.records(self._since):
            found = wanted.entries(record.body)
            entries += found
            rows += sum(map(is_row, found))
            if rows > _MAX_ENTRIES and any(_can_split(part.suspects) for part in fetched):
                work.extendleft(
                    half for part in fetched for half in _split_by_entries(part.suspects, entries)
                )
                return
        places, digests = _rows_of(fetched, suspects)
        verdicts = {verdict.key: verdict for verdict in judge(digests, entries, stables)}
        if self._purpose is Purpose.CARRY_OVER:
            self._keep_journalled(verdicts, wanted)

        def overtaken(chunks: list[bytes]) -> set[Key]:
            return touched(verdicts, (entry for chunk in chunks for entry in wanted.entries(chunk)), stables)

        missing = [key for key, verdict in verdicts.items() if verdict.finding is Finding.MISSING]
        self._commit(verdicts, overtaken(list(recent)), overtaken, fetched, places)
        if self._purpose is not Purpose.REPORT:
            self._try_again(Counter(key[0] for key in missing if key not in verdicts), suspects, work)

    def _keep_journalled(self, verdicts: dict[Key, Verdict], wanted: Balance) -> None:
        """A row that no part of the journal has is lost, and must be left for a check that repairs it."""
        lacking = {key for key, verdict in verdicts.items() if verdict.finding in _HEADERS}
        for record in self._link.ledger.records(0) if lacking else ():
            if record.offset >= self._since:
                break
            lacking.difference_update(entry[1:4] for entry in wanted.entries(record.body) if is_row(entry))
        for key in lacking:
            del verdicts[key]

    def _commit(
        self,
        verdicts: dict[Key, Verdict],
        late: set[Key],
        overtaken: Callable[[list[bytes]], set[Key]],
        fetched: list[_Fetched],
        places: dict[Key, tuple[int, int]],
    ) -> None:
        """Takes out of `verdicts` the `late` keys, and each further one that the worker finds overtaken."""

        def is_overtaken(chunks: list[bytes]) -> bool:
            late.update(overtaken(chunks))
            return bool(late)

        while True:
            while late:
                del verdicts[late.pop()]
            output = self._output(list(verdicts.values()), fetched, places)
            if output == Output() or self._link.run(Errand(output, is_overtaken=is_overtaken)):
                return self._report(list(verdicts.values()), output)

    def _try_again(
        self, refused: Counter[bytes], suspects: dict[bytes, Suspect], work: deque[list[Suspect]]
    ) -> None:
        """What overtook a missing row may have left it as it was, such as a delete of other tables' rows."""
        again = [replace(suspects[table], tries=suspects[table].tries + 1) for table in refused]
        self.left.update({s.table: refused[s.table] for s in again if s.tries >= _MAX_TRIES})
        work.extend(_batches(suspect for suspect in again if suspect.tries < _MAX_TRIES))

    def _output(
        self, verdicts: list[Verdict], fetched: list[_Fetched], places: dict[Key, tuple[int, int]]
    ) -> Output:
        output, corrections = Output(), Writer()
        rows: dict[tuple[Finding, int], list[int]] = defaultdict(list)
        for verdict in verdicts:
            if verdict.finding in _HEADERS:
                if self._purpose is Purpose.REPORT:
                    continue
                part, row = places[verdict.key]
                rows[verdict.finding, part].append(row)
            if verdict.rows or verdict.value:
                # Under a filter, a row can be absent from the answer and yet be stored.
                is_absent = verdict.finding in _ABSENT and self._stored.has_every_removal
                corrections.entry(
                    Kind.CORRECTION, *verdict.key, verdict.value, verdict.rows, ABSENT * is_absent
                )
        for (finding, part), numbers in rows.items():
            scan, family = journal.pick(fetched[part].scan, sorted(numbers)), fetched[part].selection.family
            if self._purpose.only_journals:
                output.journal += _chunks_of(scan, fetched[part].selection)
                continue
            place = f"{self._source}/{uuid.uuid4().hex}"
            sent = self._emitters[finding].emit(scan, [Table(family, [])] * len(scan), self._source, place)
            output.extend(sent)
            output.missing_rows += sent.rows * (finding is Finding.MISSING)
            output.different_rows += sent.rows * (finding is Finding.DIFFERENT)
        output.journal += corrections.chunks()
        output.extend(self._surplus(verdicts))
        return output

    def _surplus(self, verdicts: list[Verdict]) -> Output:
        keys = sorted(verdict.key for verdict in verdicts if verdict.finding is Finding.SURPLUS)
        if not keys or not self._stored.has_every_removal or self._purpose.only_journals:
            return Output()
        kept_from, times = self._stored.kept_from(), defaultdict(list)
        for name, time, _ in keys:
            if time >= kept_from:
                times[name.decode()].append(time)
        found = [events.surplus_event(table, of_table) for table, of_table in times.items()]
        output = Output(surplus_rows=sum(map(len, times.values())))
        if found and (topic := self._shared.mapping.meta_topic):
            offset = self._link.desk.checkpoint.offset
            output.extend(event_records(self._shared, topic, found, self._vgroup, offset, self._source))
            return output
        for table, of_table in times.items():
            document = {"kind": "surplus", "reason": "these records' rows are not stored", "table": table}
            key = f"{self._source}/{uuid.uuid4().hex}"
            letters = self._emitters[Finding.MISSING].letters
            output.batches += letters(key, self._source, document | events.surplus_details(of_table))
        return output

    def _report(self, verdicts: list[Verdict], output: Output) -> None:
        def tables(*findings: Finding) -> list[bytes]:
            return [verdict.key[0] for verdict in verdicts if verdict.finding in findings]

        def say(text: str, count: int, names: list[bytes]) -> None:
            log.warning(
                "%s: %s", self._name, text % (f"{count:,}", listed(sorted({n.decode() for n in names})))
            )

        lacking = tables(*_HEADERS)
        if lacking and self._purpose is Purpose.REPAIR:
            say("The audit has sent %s stored rows of %s, which TMQ had not delivered", len(lacking), lacking)
        elif lacking and self._purpose is Purpose.REPORT:
            self.left.update(lacking)
            say("The audit has found %s stored rows of %s that Kafka lacks", len(lacking), lacking)
        if output.surplus_rows:
            text = "The audit has found %s records of %s whose rows TDengine logged and did not store"
            say(text, output.surplus_rows, tables(Finding.SURPLUS))


def _chunks_of(scan: Scan, selection: Selection) -> list[bytes]:
    writer, family = Writer(), selection.family
    digesters = {(family, layout): digester(family, layout) for layout in scan.layouts}
    writer.rows(scan, [Table(family, [])] * len(scan), digesters)
    return writer.chunks()


def _rows_of(
    fetched: list[_Fetched], suspects: dict[bytes, Suspect]
) -> tuple[dict[Key, tuple[int, int]], dict[Key, int]]:
    """For each stored row in a suspect's range: its scan and its row there, and its digest."""
    places, digests = {}, {}
    for number, part in enumerate(fetched):
        chunks = _chunks_of(part.scan, part.selection)
        for row, entry in enumerate(entry for chunk in chunks for entry in journal.entries(chunk)):
            suspect = suspects.get(entry[1])
            if suspect and suspect.first <= entry[2] <= suspect.last:
                places[entry[1:4]], digests[entry[1:4]] = (number, row), entry[4]
    return places, digests


def _batches(suspects: Iterable[Suspect]) -> Iterator[list[Suspect]]:
    """Those that one statement can read."""
    batch: list[Suspect] = []
    rows = 0
    for suspect in sorted(suspects, key=lambda suspect: (suspect.source, suspect.first)):
        is_full = len(batch) >= _MAX_TABLES or rows + suspect.rows > MAX_ROWS
        if batch and (is_full or suspect.source != batch[0].source):
            yield batch
            batch, rows = [], 0
        batch.append(suspect)
        rows += suspect.rows
    if batch:
        yield batch


def _can_split(batch: list[Suspect]) -> bool:
    return len(batch) > 1 or batch[0].first < batch[0].last


def _split(batch: list[Suspect], times: list[int]) -> list[list[Suspect]]:
    """Into smaller batches, the last one first. A single table is split between two times of its rows."""
    if len(batch) > 1:
        return [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
    (whole,) = batch
    middle = (min(times) + max(times) + 1) // 2
    starts = [whole.first, middle, *[middle + 1] * (min(times) == max(times)), whole.last + 1]
    pieces = [replace(whole, first=a, last=b - 1, rows=whole.rows // 2) for a, b in pairwise(starts) if a < b]
    return [[piece] for piece in reversed(pieces)]


def _split_by_entries(batch: list[Suspect], entries: list[Entry]) -> list[list[Suspect]]:
    """For a range with far more entries than stored rows, as after a large delete."""
    times = [entry[2] for entry in entries if entry[1] == batch[0].table and is_row(entry)]
    # The estimate keeps the pieces from being put into one round again.
    full = [replace(suspect, rows=max(suspect.rows, 8 * MAX_ROWS)) for suspect in batch]
    return _split(full, times) if len(batch) > 1 or (times and _can_split(batch)) else [full]
