"""Finds the holes that follow from what has changed since a vgroup's checkpoint was written."""

from dataclasses import replace

from bridge.mirror.checkpoint import Checkpoint
from bridge.mirror.holes import COPIED, Hole, with_hole
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Topic
from bridge.mirror.table_filter import TableFilter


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
