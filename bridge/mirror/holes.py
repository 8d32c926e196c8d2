"""The record of what Kafka may lack. docs/repair.md says how a hole of each cause opens and closes."""

import math
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from bridge.mirror.table_filter import TableFilter

Cause = Literal[
    "history",
    "backfill",
    "filter",
    "delete",
    "columns",
    "verify",
    "gap",
    "bad_row",
    "bad_name",
    "tags",
    "audit",
    "unverified",
    "export",
]

REQUESTED: tuple[Cause, ...] = ("history", "backfill", "filter", "delete", "columns", "verify", "export")
"""Nothing has gone wrong while one of these is open: its rows are being sent because somebody asked."""
COPIED: tuple[Cause, ...] = (*REQUESTED, "gap")
"""The repairer works through these from their first table to their last, and so closes them."""

MAX_TABLES = 200
"""A hole that would name more stands for every table, since each commit writes all the names."""
NO_JOURNAL = -1
"""As `journal_from`: the journal cannot tell which of the hole's rows Kafka has."""

# A further hole of these causes is merged with the last one. For any other cause, one hole has them all.
# Those of `filter` are never merged, since the journal also lists the rows that an earlier filter left out.
_MOST_HOLES: dict[Cause, float] = {"delete": 16, "tags": 8, "bad_row": 2, "filter": math.inf}


@dataclass(frozen=True, slots=True)
class Hole:
    """Stored rows of one vgroup that Kafka may lack, and how far their repair has come."""

    cause: Cause
    tables: tuple[str, ...] = ()
    """Tables or supertables, and for a `backfill` or an `export` also patterns. Empty for every table."""
    from_time: int | None = None
    """The first timestamp, in the database's precision."""
    to_time: int | None = None
    """The first timestamp that lies beyond it."""
    tags: tuple[tuple[str, str], ...] = ()
    """Names and values. A table must have each name, with one of its values. Empty for any table."""
    lacking: int = 0
    """How many of its rows Kafka is known to lack. The others are only in doubt."""
    sequence: int = 0
    """The sequence number of the checkpoint that opened it, or that last added to it."""
    journal_from: int | None = None
    """The repairer leaves out the rows that the journal lists from this offset on.

    None stands for the journal's end, which the worker fills in before it commits any further row.
    """
    rows_per_s: float | None = None
    cursor: str = ""
    """Where the repairer goes on, in its own terms."""
    rows: int = 0
    """How many it has sent."""
    share: float = 0
    """An estimate of how much is done, from 0 to 1."""
    within: TableFilter | None = None
    """The hole has only the tables of this filter, which the mapping had when the hole was opened."""
    outside: TableFilter | None = None
    """The hole has none of the tables of this filter, which the mapping had before that."""
    stables: tuple[str, ...] = ()
    """The supertables and normal tables that its rows belong to. Empty if they may belong to any."""
    to_topic: str | None = None
    """For an `export`: the template of the topics that lack the rows. The mapping's own lack none."""
    described: str = ""
    """How far events have described its tables, in the repairer's own terms."""

    @property
    def without_progress(self) -> "Hole":
        """The part that stays the same while the hole is repaired, and so identifies it."""
        return replace(self, cursor="", described="", rows=0, share=0)


Holes = tuple[Hole, ...]


def of_cause(holes: Holes, *causes: Cause) -> Holes:
    return tuple(hole for hole in holes if hole.cause in causes)


def own_holes(holes: Holes) -> Holes:
    """Gives the holes of the mapping's own topics, which are all but exports."""
    return tuple(hole for hole in holes if hole.cause != "export")


def with_hole(holes: Holes, new: Hole) -> Holes:
    """Adds a hole. Holes are widened rather than left to grow in number or size without end."""
    if len(new.tables) > MAX_TABLES:
        new = replace(new, tables=())
    if len(new.stables) > MAX_TABLES:
        new = replace(new, stables=())
    if new.cause == "tags":
        # The tables move to the new hole, so that the old one can close when its other tables have rested.
        holes = _without_tables(holes, of_cause(holes, "tags"), new.tables)
    alike = of_cause(holes, new.cause)
    if len(alike) < _MOST_HOLES.get(new.cause, 1):
        return (*holes, new)
    return tuple(merged(hole, new) if hole is alike[-1] else hole for hole in holes)


def merged(old: Hole, new: Hole) -> Hole:
    """The least hole that holds both. Its repair begins again."""
    offsets = [hole.journal_from for hole in (old, new) if hole.journal_from is not None]
    return replace(
        new,
        tables=_both(old.tables, new.tables),
        stables=_both(old.stables, new.stables),
        from_time=None
        if old.from_time is None or new.from_time is None
        else min(old.from_time, new.from_time),
        to_time=None if old.to_time is None or new.to_time is None else max(old.to_time, new.to_time),
        tags=new.tags if old.tags == new.tags else (),
        within=new.within if old.within == new.within else None,
        lacking=old.lacking + new.lacking,
        journal_from=min(offsets, default=None),
    )


def _both(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys((*old, *new)))
    return names if old and new and len(names) <= MAX_TABLES else ()


def after_copy(holes: Holes, copy: Hole) -> Holes:
    """What is left of the other holes once a copy has sent all its rows."""
    if copy.cause not in ("backfill", "gap") or copy.tags:
        return holes
    # The journal lists dead letters, so the copy of a gap passes over them.
    kept = COPIED if copy.cause == "backfill" else (*COPIED, "bad_row")
    # A copy may already have passed the tables of a hole that opened after it.
    within = tuple(
        hole
        for hole in holes
        if hole.cause not in kept and hole.sequence < copy.sequence and _spans(copy, hole)
    )
    if not copy.tables or "*" in copy.tables:
        return _without_tables(holes, within, ())
    named = (table for hole in within for table in hole.tables)
    copied = tuple(t for t in named if any(t == name or fnmatchcase(t, name) for name in copy.tables))
    return _without_tables(holes, within, copied) if copied else holes


def _spans(outer: Hole, inner: Hole) -> bool:
    if outer.from_time is not None and (inner.from_time is None or inner.from_time < outer.from_time):
        return False
    return outer.to_time is None or (inner.to_time is not None and inner.to_time <= outer.to_time)


def _without_tables(holes: Holes, chosen: Holes, tables: tuple[str, ...]) -> Holes:
    """Takes these tables out of the chosen holes. As in a hole, no tables stand for all."""
    left = []
    for hole in holes:
        if hole not in chosen or (tables and not hole.tables):
            left.append(hole)
        elif tables and (others := tuple(table for table in hole.tables if table not in tables)):
            left.append(replace(hole, tables=others))
    return tuple(left)
