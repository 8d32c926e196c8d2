"""Moves a mapping's positions: first a plan to show, then the change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from bridge.config.base import ConfigError
from bridge.errors import StopError
from bridge.mirror.acquire import Lease
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.commands import Change
from bridge.mirror.holes import COPIED, Hole, of_cause, with_hole
from bridge.mirror.ports import WalRange
from bridge.mirror.wording import naming
from bridge.operations.positions.editor import CheckpointEditor
from bridge.operations.wording import listed

Position = Literal["earliest", "latest"] | int


@dataclass(frozen=True, slots=True)
class Move:
    """Distances are in WAL versions, which are not rows."""

    vgroup: int
    before: int | None
    """None if it has no position in this database."""
    after: int
    wal: WalRange

    @property
    def repeats(self) -> int:
        return 0 if self.before is None else max(self.before - self.after, 0)

    @property
    def skips(self) -> int:
        return max(self.after - (self.wal.begin if self.before is None else self.before), 0)


@dataclass(frozen=True, slots=True)
class OffsetChanges:
    editor: CheckpointEditor
    moves: list[Move]
    force: bool = False
    """Takes the checkpoints over, whatever would stop a worker."""
    forgotten: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_set(
    editor: CheckpointEditor, position: Position, vgroups: Collection[int], force: bool
) -> OffsetChanges:
    topic = editor.topic
    if unknown := set(vgroups) - set(topic.vgroups):
        raise ConfigError(f"{topic.database!r} has {listed(topic.vgroups)}, and not {listed(unknown)}.")
    chosen = sorted(set(vgroups)) or list(topic.vgroups)
    if isinstance(position, int) and len(chosen) > 1:
        raise ConfigError(
            f"Each vgroup counts its own offsets. Choose one of {listed(chosen)} with --vgroup."
        )
    if not force:
        editor.check_usable()
    elif left_out := [v for v in topic.vgroups if v not in chosen and not _is_sound(editor, v)]:
        raise StopError(
            f"--force must also cover {listed(left_out)}, with no position that can be kept. "
            "Name more vgroups, or leave --vgroup out."
        )
    with naming(editor.name):
        moves = plan_moves(editor, {v: _offset(position, v, editor.wal.ranges[v]) for v in chosen})
    notes = {
        f"Vgroup {move.vgroup} is inside the insert at {move.after - 1}. This skips the rest of it."
        for move in moves
        if move.after == move.before and (last := editor.stored.checkpoint(move.vgroup)) and last.cut
    }
    if any(of_cause(stored.checkpoint.holes, *COPIED) for stored in editor.stored.latest.values()):
        notes.add(
            f"The copy of stored rows goes on. To end it: `tmq-bridge backfill {editor.name} --cancel`."
        )
    if not force:
        return OffsetChanges(editor, moves, notes=sorted(notes))
    notes |= {
        f"This takes over the checkpoints of database {c.identity.database!r} of TDengine cluster "
        f"{c.identity.tdengine_cluster}. A bridge that still mirrors it under this name will stop."
        for c in (stored.checkpoint for stored in editor.stored.latest.values())
        if not editor.is_ours(c)
    }
    if gone := sorted(editor.stored.vgroups - set(topic.vgroups)):
        copy = f"`tmq-bridge backfill {editor.name}`"
        then = f"Only {copy} can copy what was left unread."
        if editor.mapping.changelog:
            then = "The changelog deletes their tables, and then sends every stored row again."
        notes.add(f"This forgets {listed(gone)}. {then}")
    return OffsetChanges(editor, moves, force=True, forgotten=gone, notes=sorted(notes))


def plan_moves(editor: CheckpointEditor, offsets: Mapping[int, int]) -> list[Move]:
    def before(vgroup: int) -> int | None:
        checkpoint = editor.stored.checkpoint(vgroup)
        return None if checkpoint and not editor.is_ours(checkpoint) else editor.stored.position(vgroup)

    return [Move(v, before(v), offset, editor.wal.ranges[v]) for v, offset in sorted(offsets.items())]


def apply(plan: OffsetChanges) -> dict[int, Committed]:
    editor = plan.editor
    changes: dict[int, Change] = {move.vgroup: partial(_moved, editor, move) for move in plan.moves}
    if not plan.force:
        return editor.change("offsets", changes)
    kept: dict[int, Change] = {v: partial(_refounded, editor, v) for v in editor.topic.vgroups}
    orphans = _holes_in(editor, plan.forgotten)
    forced = kept | changes
    forced |= {v: partial(_adopting, orphans, forced[v]) for v in _heirs(editor, plan.forgotten)}
    if plan.forgotten and editor.mapping.changelog:
        forced = {vgroup: partial(_copying, editor, change) for vgroup, change in forced.items()}
    done = editor.change("offsets", forced, force=True)
    # The old checkpoints go last, since a running bridge that found none at all would make a first start.
    for vgroup in plan.forgotten:
        editor.forget(vgroup)
    # A worker that woke while another vgroup's checkpoint was still wrong has stopped again. One more commit
    # makes it try once more.
    editor.change("offsets", kept)
    return {vgroup: done[vgroup] for vgroup in changes}


def _holes_in(editor: CheckpointEditor, vgroups: Collection[int]) -> list[Hole]:
    checkpoints = filter(None, map(editor.stored.checkpoint, vgroups))
    return [hole for each in checkpoints if editor.is_ours(each) for hole in each.holes]


def _heirs(editor: CheckpointEditor, gone: Collection[int]) -> Collection[int]:
    """The vgroups that can have the tables of those that are gone. A split gives its parts new numbers."""
    founders = {v for each in filter(None, map(editor.stored.checkpoint, gone)) for v in each.founders}
    return set(editor.topic.vgroups) - founders or editor.topic.vgroups


def _adopting(orphans: list[Hole], change: Change, lease: Lease) -> Checkpoint:
    """Hands on the holes of a vgroup that was split, since its tables live on in other vgroups."""
    checkpoint = change(lease)
    holes = checkpoint.holes
    for orphan in orphans:
        # The other vgroup's journal says nothing about these rows, so a copy begins again.
        if orphan.cause in COPIED and orphan.cause != "verify":
            hole = replace(orphan.without_progress, journal_from=None)
        else:
            hole = Hole("unverified", orphan.tables, orphan.from_time, orphan.to_time)
        holes = with_hole(holes, replace(hole, sequence=checkpoint.sequence + 1))
    return replace(checkpoint, holes=holes)


def _copying(editor: CheckpointEditor, change: Change, lease: Lease) -> Checkpoint:
    """A changelog deletes the tables of a vgroup that is gone, so those that live on must be sent again."""
    checkpoint = change(lease)
    hole = Hole("backfill", sequence=checkpoint.sequence + 1, rows_per_s=editor.mapping.history_rows_per_s)
    return replace(checkpoint, holes=with_hole(checkpoint.holes, hole))


def _is_sound(editor: CheckpointEditor, vgroup: int) -> bool:
    checkpoint = editor.stored.checkpoint(vgroup)
    return bool(checkpoint and editor.is_ours(checkpoint) and not editor.stored.is_lost(vgroup))


def _offset(position: Position, vgroup: int, wal: WalRange) -> int:
    if not isinstance(position, int):
        return wal.begin if position == "earliest" else wal.end
    if not wal.begin <= position <= wal.end:
        raise StopError(
            f"The WAL of vgroup {vgroup} reaches from {wal.begin} to {wal.end}. Choose an offset in that "
            "range, and copy older rows with `tmq-bridge backfill MAPPING`."
        )
    return position


def _moved(editor: CheckpointEditor, move: Move, lease: Lease) -> Checkpoint:
    at_end = editor.wal.read_after if move.after >= move.wal.end else None
    if lease.stored is None or not editor.is_ours(last := lease.stored.checkpoint):
        return Checkpoint(lease.identity, move.after, lease.founders, written_after=at_end)
    # The bridge may have passed the target since the plan was shown. A skip must not become a repeat.
    is_forward = move.before is not None and move.after >= move.before
    offset = max(move.after, last.offset) if is_forward else move.after
    return replace(
        last,
        offset=offset,
        cut=last.cut if offset > move.after else None,
        founders=lease.founders,
        state="paused" if last.state == "paused" else "running",
        reason=None,
        written_after=at_end or (last.written_after if offset >= last.offset else None),
    )


def _refounded(editor: CheckpointEditor, vgroup: int, lease: Lease) -> Checkpoint:
    return replace(editor.current(vgroup, lease), founders=editor.topic.vgroups)
