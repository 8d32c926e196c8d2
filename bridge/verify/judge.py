"""Decides on each row that is not plainly the same on both sides."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bridge.verify.changelog import ChangelogIndex
from bridge.verify.events import Events
from bridge.verify.layout import Fault
from bridge.verify.replay import Replay
from bridge.verify.row_status import RowStatus
from bridge.verify.row_store import RowEntry, Shape, unpack
from bridge.verify.scope import Family
from bridge.verify.values import same

Ruling = tuple[RowStatus, list[Fault]]


class Horizon(NamedTuple):
    """The time before which a Kafka topic may lack a row's records."""

    ticks: int
    cause: RowStatus


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What, besides the rows, can explain a difference. Times are in the database's precision."""

    events: Events
    changelog: ChangelogIndex | None
    """If set, the records alone must give the stored rows, and no event explains anything."""
    changes_known: bool
    """Every delete, drop and change of a tag is among the events."""
    leaves_filter: bool
    """A row may leave the topic's filter, which no event tells."""
    has_no_unset: bool
    """A record shows a column that was not written as NULL."""
    omits_nulls: bool
    """A record shows a NULL as a column that was not written."""
    fills: bool
    kept_from: int
    horizons: Mapping[str, Horizon]
    """By Kafka topic."""


class Judge:
    def __init__(self, circumstances: Circumstances, shapes: Sequence[Shape]) -> None:
        self._known = circumstances
        self._shapes = shapes

    def rule(
        self, family: Family | None, table: str, ticks: int, entries: Iterable[RowEntry]
    ) -> Iterator[Ruling]:
        """Gives one ruling, or two for a repeated row that has another fault too."""
        changelog = self._known.changelog
        removals = (
            changelog.removals(table, ticks)
            if changelog
            else self._known.events.removals(family, table, ticks)
        )
        replay = Replay(entries, self._shapes, removals)
        faults: list[Fault] = []
        if replay.stored is None or family is None:
            status = self._only_in_kafka(ticks, replay, bool(removals))
        elif replay.last is None:
            status = self._excuse(replay) or self._lost(family, table, ticks) or RowStatus.MISSING
        else:
            status, faults = self._compare(family, table, replay.stored, replay.last, replay, bool(removals))
        if replay.repeated:
            yield RowStatus.REPEATED, []
        if status is not RowStatus.VERIFIED:
            yield status, faults
        elif not replay.repeated:
            # With `on_partial: fill`, two partial inserts of one row give identical records.
            doubtful = replay.maybe_repeated and not self._known.fills
            yield RowStatus.MAYBE_REPEATED if doubtful else RowStatus.VERIFIED, []

    def _excuse(self, replay: Replay) -> RowStatus | None:
        if replay.dead_letter:
            return RowStatus.DEAD_LETTER
        return RowStatus.IN_FLIGHT if replay.late else None

    def _lost(self, family: Family, table: str, ticks: int) -> RowStatus | None:
        horizon = self._known.horizons.get(family.topic_of(table))
        return horizon.cause if horizon and ticks < horizon.ticks else None

    def _only_in_kafka(self, ticks: int, replay: Replay, removed: bool) -> RowStatus:
        known = self._known
        # A record without a WAL range cannot be placed before or after the event.
        is_unplaced = not known.changelog and replay.last is not None and replay.last.wal_end is None
        if replay.records and removed and (replay.last is None or is_unplaced):
            return RowStatus.DELETED
        if not replay.records:
            return RowStatus.DEAD_LETTER
        if replay.late:
            return RowStatus.IN_FLIGHT
        if ticks < known.kept_from:
            return RowStatus.PAST_KEEP
        return RowStatus.EXTRA if known.changes_known and not known.leaves_filter else RowStatus.MAYBE_DELETED

    def _compare(
        self, family: Family, table: str, stored: RowEntry, last: RowEntry, replay: Replay, removed: bool
    ) -> Ruling:
        cells = unpack(stored.cells)
        differing = [at for at, cell in enumerate(cells) if not same(cell, replay.cells.get(at))]
        faults: list[Fault] = [
            (family.columns[at].label, cells[at], replay.cells.get(at)) for at in differing
        ]
        framing = list(map(tuple, unpack(last.fault))) if last.fault else []
        newer = self._known.changelog and self._known.changelog.tags_after(table, last)
        replay.late |= bool(newer and newer.late)
        # The table's records may have been those of an earlier supertable, with other tags.
        found_tags = newer.tags if newer and len(newer.tags) == len(family.tags) else unpack(last.tags)
        tags = zip(family.tags, unpack(stored.tags), found_tags, strict=True)
        tag_faults = [(tag.label, want, found) for tag, want, found in tags if not same(want, found)]
        if not (faults or framing or tag_faults):
            return RowStatus.VERIFIED, []
        lost = self._lost(family, table, stored.ticks)
        reasons = [self._reason(family, lost, replay, at, cells[at], removed) for at in differing]
        if framing:
            reasons.append(RowStatus.DIFFERENT)
        if tag_faults:
            explained = not self._known.changes_known or self._known.events.retagged(family, table)
            explained &= not self._known.changelog
            reasons.append(RowStatus.TAGS_DIFFER if explained else RowStatus.DIFFERENT)
        outcome = RowStatus.DIFFERENT if RowStatus.DIFFERENT in reasons else reasons[0]
        if replay.scattered:
            outcome = RowStatus.ORDER_UNKNOWN
        return self._excuse(replay) or outcome, faults + tag_faults + framing

    def _reason(
        self, family: Family, lost: RowStatus | None, replay: Replay, at: int, cell: Any, removed: bool
    ) -> RowStatus:
        """Why one column differs. `lost` says why Kafka may lack an earlier record of the row."""
        if self._known.changelog:
            return (at not in replay.cells and lost) or RowStatus.DIFFERENT
        if cell is None:
            if family.columns[at].maybe_readded:
                return RowStatus.SCHEMA_CHANGED
            if at in replay.inherited and self._known.omits_nulls:
                return RowStatus.NULL_OMITTED
            if at in replay.inherited and (removed or not self._known.changes_known):
                return RowStatus.MAYBE_DELETED
        elif self._known.has_no_unset and replay.cells.get(at) is None:
            if replay.records > 1:
                return RowStatus.PARTIAL_WRITE
            return lost or RowStatus.DIFFERENT
        elif at not in replay.cells:
            if replay.has_former_columns and family.may_rename_columns:
                return RowStatus.SCHEMA_CHANGED
            return lost or RowStatus.DIFFERENT
        return RowStatus.DIFFERENT
