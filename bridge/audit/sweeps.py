"""The slow work of one vgroup's audit: setting the floors, and the check of all rows above them."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from bridge.audit.floors import floor_of, stored_counts, unaccounted
from bridge.audit.ledger import Floor, Floors, bounded, by_name
from bridge.audit.settling import Purpose
from bridge.audit.stored import Tables
from bridge.audit.vgroup import HOT_AHEAD_S, VgroupAudit, cold_minute
from bridge.errors import RetryError
from bridge.mirror.wording import listed
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import raise_to_latest

log = logging.getLogger(__name__)

COVER_S = 86_400
"""A sweep raises the floors over the journal that is older than this, which Kafka may then delete."""
# Rows that KEEP removes between two counts would hide as many lost ones. Sweeps are at most a day apart.
_EXPIRING_S = 2 * 86_400


def take_floors(audit: VgroupAudit) -> Iterator[None]:
    """Excuses every row that is stored now, since the user may have chosen to leave it out."""
    audit, state = _journalling(audit, Purpose.EXCUSE), audit.ledger.state
    now, floors, tables = audit.ticks(time.time()), Floors(), audit.tables()
    for source, created in tables.items():
        latest = audit.stored.latest(source, now)
        floors |= {table: Floor(latest[table], created[table]) for table in created.keys() & latest.keys()}
        yield
    state.named_before = list(audit.link.desk.checkpoint.incomplete)
    yield from _journal_future(audit, tables, floors, now, state.start)
    yield from _set_floors(audit, tables, floors, state.start, by_name(state.unaccounted))


def sweep(audit: VgroupAudit) -> Iterator[None]:
    started, state = time.time(), audit.ledger.state
    tables, floors = audit.tables(), audit.ledger.floors()

    # 1. Compare the rows above the floors, apart from those around the present.
    cold, ahead = cold_minute(started) * audit.ledger.minute_ticks, audit.ticks(started + HOT_AHEAD_S)
    past = yield from audit.check(tables, floors, EARLIEST, cold - 1, state.start)
    future = yield from audit.check(tables, floors, ahead + 1, LATEST, state.start)
    state.unrepaired = bounded(by_name(state.unrepaired) | (past + future))

    # 2. Count those below.
    lacking = yield from unaccounted(audit.link, audit.stored, tables, floors)
    if below := lacking - past:
        log.warning(
            "%s: Kafka lacks %s old rows of %s, and the audit cannot tell which they are. "
            "Send them with `tmq-bridge verify --repair`.",
            *(audit.name, f"{below.total():,}", listed(sorted(table.decode() for table in below))),
        )

    # 3. Raise each floor to the table's latest timestamp in the old part of the journal.
    audit = _journalling(audit, Purpose.CARRY_OVER)
    now, start, latest = audit.ticks(time.time()), state.start, dict[bytes, int]()
    for record in audit.ledger.records(state.start):
        if record.written_at > started - COVER_S:
            break
        raise_to_latest(record.body, latest, now)
        start = record.offset + 1
    tables, raised = audit.tables(), Floors()
    for created in tables.values():
        for table, at in created.items():
            if (floor := max(floor_of(floors, table, at), latest.get(table, EARLIEST))) > EARLIEST:
                raised[table] = Floor(floor, at)
    if start > state.start:
        yield from _journal_future(audit, tables, raised, now, start)
    # A row that was found and not sent may now lie below its floor.
    yield from _set_floors(audit, tables, raised, start, lacking | past)


def _journalling(audit: VgroupAudit, purpose: Purpose) -> VgroupAudit:
    return VgroupAudit(audit.vgroup, audit.link, audit.stored.without_tag_filter(), purpose)


def _journal_future(
    audit: VgroupAudit, tables: Tables, floors: Floors, now: int, start: int
) -> Iterator[None]:
    """A floor never lies in the future, or one wrong timestamp would end its table's audit.

    So the journal from `start` on must have the rows that lie there, or a later check would send them.
    """
    if (yield from audit.check(tables, floors, now + 1, LATEST, start)):
        raise RetryError("Rows with future timestamps keep changing while the audit takes note of them")


def _set_floors(
    audit: VgroupAudit, tables: Tables, floors: Floors, start: int, lacking: Counter[bytes]
) -> Iterator[None]:
    ledger, state = audit.ledger, audit.ledger.state
    first = audit.stored.kept_from() + _EXPIRING_S * audit.stored.ticks_a_second
    last, offset = cold_minute(time.time()) * ledger.minute_ticks - 1, state.position
    counts = yield from stored_counts(audit.stored, tables, floors, first, last)
    floors = {table: floor._replace(rows=counts[table] - lacking[table]) for table, floor in floors.items()}
    before = replace(state)
    state.start, state.phase, state.swept_at = start, "auditing", time.time()
    state.counted_from, state.counted_to, state.counted_at = first, last, offset
    state.unaccounted = bounded(lacking)
    try:
        audit.link.save(*ledger.notes_of(floors))
    except Exception:
        # Unless the ledger has begun again, it must not go on with floors that may not be committed.
        if ledger.state is state:
            ledger.state = before
        raise
