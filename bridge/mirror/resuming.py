"""Finds the holes that follow from what has changed since a vgroup's checkpoint was written."""

import logging
from dataclasses import replace

from bridge.mirror.checkpoint import Checkpoint, JournalPlace
from bridge.mirror.holes import COPIED, NO_JOURNAL, Hole, with_hole
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Topic
from bridge.mirror.table_filter import TableFilter

log = logging.getLogger(__name__)


def filter_of(policy: Policy, topic: Topic) -> TableFilter | None:
    """Gives None for a query topic, which chooses rows and not tables."""
    if topic.kind == "query":
        return None
    return replace(policy.table_filter, topic_sql=topic.sql if topic.kind == "stable" else "")


def with_filter(checkpoint: Checkpoint, now: TableFilter | None, policy: Policy) -> Checkpoint:
    """Records the present filter, and opens a hole for the tables that the last one did not have."""
    before, holes = checkpoint.table_filter, checkpoint.holes
    if before and now and before not in (now, TableFilter()) and policy.start != "latest":
        # A copy that is under way keeps to its tables, or both would send those of the new hole.
        holes = tuple(replace(h, within=h.within or before) if h.cause in COPIED else h for h in holes)
        sequence, rate = checkpoint.sequence + 1, policy.history_rows_per_s
        holes = with_hole(holes, Hole("filter", sequence=sequence, rows_per_s=rate, outside=before))
    return replace(checkpoint, table_filter=now, holes=holes)


def with_journal(checkpoint: Checkpoint, now: JournalPlace, name: str) -> Checkpoint:
    """Records the journal that is written from now on, and lets no hole point into another one."""
    before = checkpoint.journal
    is_lost = before is not None and before != now
    holes = tuple(_in_journal(hole, is_lost) for hole in checkpoint.holes)
    if before and is_lost:
        log.warning(
            "%s: its journal in the Kafka topic %s was deleted or replaced. The audit begins again, with the "
            "rows from now on.",
            *(name, before.topic),
        )
        holes = with_hole(holes, Hole("unverified", sequence=checkpoint.sequence + 1))
    return replace(checkpoint, journal=now, holes=holes)


def _in_journal(hole: Hole, is_lost: bool) -> Hole:
    if hole.cause in COPIED and (is_lost or hole.journal_from == NO_JOURNAL):
        # Only the entries from now on are sure to be newer than the hole.
        return replace(hole, journal_from=None)
    if hole.cause == "bad_row" and is_lost:
        # With no entry that marks its rows, it would be closed as if they had been overwritten.
        return replace(hole, journal_from=NO_JOURNAL)
    return hole
