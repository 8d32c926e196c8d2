"""The slow work of one vgroup's audit: setting the floors, and the check of all rows above them."""

import logging
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from bridge.audit.checks import HOT_AHEAD_S, Checker, cold_minute
from bridge.audit.floor_table import Floor, Floors
from bridge.audit.floors import hole_of, stored_counts, unlisted_growth
from bridge.audit.worker_client import Counts, Steps
from bridge.errors import RetryError
from bridge.mirror.holes import Holes
from bridge.mirror.ports import Purpose
from bridge.mirror.wording import listed
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import raise_to_latest
from bridge.repair.stored import Tables

log = logging.getLogger(__name__)

COVER_S = 86_400
"""A sweep raises the floors over the journal that is older than this, which Kafka may then delete."""
# Rows that KEEP removes between two counts would hide as many lost ones. Sweeps are at most a day apart.
_EXPIRING_S = 2 * 86_400


class _Counted(NamedTuple):
    floors: Floors
    """Each floor has its table's number of rows from the timestamp `first` to `last`."""
    first: int
    last: int
    offset: int
    """The journal's offset before the count."""


def take_floors(checker: Checker) -> Steps[None]:
    """Excuses every row that is stored now, since the user may have chosen to leave it out."""
    # A copy of history owes every row, so excusing one would hide its loss. A tag filter leaves some out.
    owes_all_rows = checker.journal.state.history != "none" and not checker.stored.has_tag_filter
    checker, state = checker.journalling(Purpose.EXCUSE), checker.journal.state
    now, floors, tables = checker.ticks(checker.clock.time()), Floors(), checker.tables()
    for source, created in tables.items():
        for table, latest in checker.stored.latest(source, now):
            if table in created:
                floors.add(table, Floor(latest, created[table]))
        yield 0
    unverified: Holes = ()
    if not owes_all_rows:
        yield from _journal_future(checker, tables, floors, now, state.start)
        # Nothing must excuse the rows of an open hole. The worker knows of each one once it has caught up.
        yield from checker.worker.catch_up()
        unverified = tuple(replace(hole, cause="unverified") for hole in checker.holes("tags", "audit"))
    counted = yield from _count(checker, tables, floors)
    yield from _set_floors(checker, counted, state.start, unverified)


def sweep(checker: Checker) -> Steps[None]:
    started, journal, state = checker.clock.time(), checker.journal, checker.journal.state

    # 1. Choose each new floor: the table's latest timestamp in the old part of the journal. Its rows are
    # counted before the checks, so that the count holds no lost row that they have not seen.
    carrier, now = checker.journalling(Purpose.CARRY_OVER), checker.ticks(checker.clock.time())
    latest: dict[bytes, int] = {}
    start = yield from journal.older_than(
        started - COVER_S, lambda chunk: raise_to_latest(chunk, latest, now)
    )
    tables = carrier.tables()
    raised = _raised(tables, journal.floors(), latest)
    latest.clear()
    counted = yield from _count(carrier, tables, raised)
    # Each listing takes over a hundred bytes for each table, so only one is kept at a time.
    del tables

    # 2. Compare the rows above the floors, apart from those around the present.
    tables, floors = checker.tables(), checker.floors()
    cold, ahead = cold_minute(started) * journal.minute_ticks, checker.ticks(started + HOT_AHEAD_S)
    past = yield from checker.check(tables, floors, EARLIEST, cold - 1, state.start)
    future = yield from checker.check(tables, floors, ahead + 1, LATEST, state.start)
    if past or future:
        known = checker.holes("audit")
        left, doubted = past + future, [table for each in checker.tables_of(known).values() for table in each]
        yield from checker.worker.save(closes=known, opens=hole_of("audit", left, doubted))

    # 3. Count those below.
    below = (yield from unlisted_growth(checker, tables, floors)) - past
    if below:
        log.warning(
            "%s: Kafka lacks %s old rows of %s, and the audit cannot tell which they are",
            *(checker.name, f"{below.total():,}", listed(sorted(table.decode() for table in below))),
        )

    # 4. Raise the floors.
    if start > state.start:
        all_tables = carrier.tables() if checker.stored.has_tag_filter else tables
        yield from _journal_future(carrier, all_tables, raised, now, start)
        below += yield from _falling_below(checker, tables, raised, past, cold - 1, start)
    yield from _set_floors(carrier, counted, start, hole_of("unverified", below))


def _raised(tables: Tables, old: Floors, latest: dict[bytes, int]) -> Floors:
    raised = Floors()
    for created in tables.values():
        for table, at in created.items():
            if (floor := max(old.time_of(table, at), latest.get(table, EARLIEST))) > EARLIEST:
                raised.add(table, Floor(floor, at))
    return raised


def _falling_below(
    checker: Checker, tables: Tables, floors: Floors, unsent: Counter[bytes], last: int, start: int
) -> Counts:
    """Gives those of the rows that were found and not sent which the new floors hide from later checks."""
    lacking = {source: {t: at for t, at in each.items() if t in unsent} for source, each in tables.items()}
    return unsent - (yield from checker.check(lacking, floors, EARLIEST, last, start)) if unsent else unsent


def _journal_future(checker: Checker, tables: Tables, floors: Floors, now: int, start: int) -> Steps[None]:
    """Gives the journal, from `start` on, the rows with future timestamps, so that no check sends them.

    A floor cannot excuse them: one wrong timestamp would then end its table's audit.
    """
    if (yield from checker.check(tables, floors, now + 1, LATEST, start)):
        raise RetryError("Rows with future timestamps keep changing while the audit takes note of them")


def _count(checker: Checker, tables: Tables, floors: Floors) -> Steps[_Counted]:
    journal, state, now = checker.journal, checker.journal.state, checker.clock.time()
    first = checker.stored.kept_from(now) + _EXPIRING_S * checker.stored.ticks_a_second
    last, offset = cold_minute(now) * journal.minute_ticks - 1, state.position
    floors.set_rows((yield from stored_counts(checker.stored, tables, floors, first, last)))
    return _Counted(floors, first, last, offset)


def _set_floors(checker: Checker, counted: _Counted, start: int, opens: Holes) -> Steps[None]:
    journal, state, floors = checker.journal, checker.journal.state, counted.floors
    # The floors and the holes are committed first, so that no state is ever saved without them.
    place, notes = journal.notes_of(floors)
    yield from checker.worker.save(*notes, opens=opens)
    state.floors, state.highest_floor = place, floors.highest
    if start > state.start:
        state.history = "none"
    state.start, state.phase, state.swept_at = start, "auditing", checker.clock.time()
    state.counted_from, state.counted_to, state.counted_at = counted.first, counted.last, counted.offset
    yield from checker.worker.save()
