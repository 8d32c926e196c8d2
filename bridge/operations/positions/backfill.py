"""Asks a mapping's workers to copy stored rows, and follows how far they are."""

import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from bridge.errors import RetryError, StopError
from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.holes import COPIED, MAX_TABLES, Cause, Hole, Holes, after_copy, of_cause
from bridge.mirror.wording import holes_advice
from bridge.offsets.replicas import ReplicaStatuses
from bridge.operations.coverage import virtual_note
from bridge.operations.positions.editor import CheckpointEditor
from bridge.operations.positions.extent import Extent, extent_of
from bridge.operations.positions.left_out import refuse_left_out_tags
from bridge.operations.positions.stored import read_kafka
from bridge.repair.selection import check_copyable
from bridge.status.live import Live

_CANCEL = "cancel"
_LOOK_S = 0.5
# The request makes a stopped worker try again, so a report of a stop counts only after this long.
_STOP_CONFIRMED_S = 15
# The request also fences each worker, which is no trouble to report unless it lasts.
_SETTLED_S = 8


@dataclass(frozen=True, slots=True)
class CopyStatus:
    share: float
    rows: int
    """As last seen: a vgroup's count leaves its checkpoint with the last chunk."""
    hindrance: str | None


def measure(editor: CheckpointEditor, wanted: Hole) -> Extent:
    """Counts what a copy would read. Raises if it cannot work, or if its choice of tables matches none."""
    check_possible(editor, wanted.cause)
    refuse_left_out_tags(editor, [name for name, _ in wanted.tags])
    extent = extent_of(editor.catalog, editor.mapping, editor.topic, wanted)
    if extent.tables or not (wanted.tables or wanted.tags):
        return extent
    # A table with a hole may have been dropped since. Naming it still closes that hole.
    if any(_left_by(wanted, s.checkpoint) != s.checkpoint.holes for s in editor.stored.latest.values()):
        return extent
    choice = [f"--table {name!r}" for name in wanted.tables] + [f"--tag {'='.join(t)!r}" for t in wanted.tags]
    about_tags = " A tag must be text, a number or a boolean." if wanted.tags else ""
    raise StopError(
        f"Nothing is copied: no table that {editor.name} mirrors matches {' '.join(choice)}. Check the "
        f"spelling and its letter case, and the mapping's `stables` and `tables`.{about_tags}"
    )


def request(
    editor: CheckpointEditor, wanted: Hole, extent: Extent, rate: float | None
) -> dict[int, Committed]:
    """Opens the copy's hole in each vgroup, after `measure`. `rate` is for all vgroups together."""
    vgroups = editor.topic.vgroups
    if (wanted.tables or wanted.tags) and len(extent.stables) <= MAX_TABLES:
        wanted = replace(wanted, stables=extent.stables)
    wanted = replace(wanted, rows_per_s=rate / len(vgroups) if rate else editor.mapping.history_rows_per_s)
    is_whole = not (wanted.tables or wanted.tags) and wanted.from_time is None and wanted.to_time is None
    if is_whole and wanted.cause == "backfill":
        editor.deletions.forget(editor.deleted_topics())

    def with_copy(_: int, checkpoint: Checkpoint) -> Checkpoint:
        check_free(editor, checkpoint, wanted.cause)
        hole = replace(wanted, sequence=checkpoint.sequence + 1)
        return _with_holes(checkpoint, (*checkpoint.holes, hole))

    return editor.edit("backfill", vgroups, with_copy)


def check_possible(editor: CheckpointEditor, cause: Cause) -> None:
    check_copyable(editor.topic)
    editor.check_usable()
    for stored in editor.stored.latest.values():
        check_free(editor, stored.checkpoint, cause)


def omissions(editor: CheckpointEditor, requested: Mapping[int, Committed]) -> list[str]:
    """Notes on what the requested copy leaves out, though the operator may expect it to be covered."""
    notes = list(filter(None, [virtual_note(editor.catalog, editor.mapping, editor.topic)]))
    checkpoints = [stored.checkpoint for stored in requested.values()]
    left = [
        h for each in checkpoints for copy in of_cause(each.holes, "backfill") for h in _left_by(copy, each)
    ]
    if advice := holes_advice(editor.name, tuple(left)):
        notes.append(f"This copy leaves a hole open. {advice}")
    return notes


def cancel(editor: CheckpointEditor, to_topic: str | None) -> dict[int, Committed]:
    """Ends every copy, or only the one to `to_topic`. Gives the vgroups that were copying."""

    def is_ended(hole: Hole) -> bool:
        return hole.cause in COPIED if to_topic is None else hole.to_topic == to_topic

    def without_copies(_: int, checkpoint: Checkpoint) -> Checkpoint:
        return _with_holes(checkpoint, tuple(hole for hole in checkpoint.holes if not is_ended(hole)))

    copying = [v for v, stored in editor.stored.latest.items() if any(map(is_ended, stored.checkpoint.holes))]
    if to_topic is None and editor.mapping.start == "history":
        # A vgroup with no checkpoint would begin a copy at its first start.
        copying += set(editor.topic.vgroups) - editor.stored.vgroups
    return editor.edit(_CANCEL, copying, without_copies)


def cancel_command(mapping: str, to_topic: str | None) -> str:
    only = [] if to_topic is None else ["--to-topic", to_topic]
    return shlex.join(["tmq-bridge", "backfill", mapping, "--cancel", *only])


def follow(
    editor: CheckpointEditor, requested: Mapping[int, Committed], cause: Cause
) -> Iterator[CopyStatus]:
    """Ends when every vgroup has closed its hole of this cause, and raises if one will not."""
    copying = {vgroup: stored.checkpoint for vgroup, stored in requested.items()}
    rows = dict.fromkeys(requested, 0)
    healthy_at = started = time.monotonic()
    while True:
        for vgroup, stored in _look(editor).items():
            if vgroup in copying and stored.checkpoint.sequence > copying[vgroup].sequence:
                _check_goes_on(editor, vgroup, copying.pop(vgroup), stored.checkpoint, cause)
                for hole in of_cause(stored.checkpoint.holes, cause):
                    copying[vgroup], rows[vgroup] = stored.checkpoint, hole.rows
        left = sum(1 - hole.share for each in copying.values() for hole in of_cause(each.holes, cause))
        is_settled = time.monotonic() - started > _SETTLED_S
        hindrance, is_stop = _hindrance(editor, copying, is_settled) if copying else (None, False)
        if not is_stop:
            healthy_at = time.monotonic()
        elif time.monotonic() - healthy_at > _STOP_CONFIRMED_S:
            raise StopError(f"{editor.name} has stopped, and the copy waits for it. {hindrance}")
        yield CopyStatus(1 - left / len(requested), sum(rows.values()), hindrance)
        if not copying:
            return
        time.sleep(_LOOK_S)


def check_whole(editor: CheckpointEditor, requested: Mapping[int, Committed]) -> None:
    """Raises if rows were set aside during a copy that has now ended."""
    opened = [
        hole
        for vgroup, stored in _look(editor).items()
        for hole in of_cause(stored.checkpoint.holes, "bad_row", "bad_name", "unverified")
        if vgroup in requested and hole.sequence > requested[vgroup].checkpoint.sequence
    ]
    if advice := holes_advice(editor.name, tuple(opened)):
        raise StopError(f"The copy has ended, but not every row was sent. {advice}")


def check_free(editor: CheckpointEditor, checkpoint: Checkpoint, cause: Cause) -> None:
    """Raises while a copy of this cause is under way, or the copy of all history."""
    if copies := of_cause(checkpoint.holes, cause, "history"):
        raise StopError(
            f"{editor.name} has a copy of stored rows to finish first. Follow it with `tmq-bridge status "
            f"--watch`, or end it with `{cancel_command(editor.name, copies[0].to_topic)}`."
        )


def _with_holes(checkpoint: Checkpoint, holes: Holes) -> Checkpoint:
    # A stopped worker tries again after any command, so its old reason no longer holds.
    state = checkpoint.state if checkpoint.state == "paused" else "running"
    return replace(checkpoint, holes=holes, state=state, reason=None)


def _left_by(copy: Hole, checkpoint: Checkpoint) -> Holes:
    return after_copy(checkpoint.holes, replace(copy, sequence=checkpoint.sequence + 1))


def _look(editor: CheckpointEditor) -> Mapping[int, Committed]:
    with suppress(RetryError):
        return editor.offsets.load().checkpoints
    with suppress(RetryError):
        return read_kafka(editor.services.checkpoints).get(editor.name, {})
    return {}


def _check_goes_on(
    editor: CheckpointEditor, vgroup: int, before: Checkpoint, now: Checkpoint, cause: Cause
) -> None:
    is_open = bool(of_cause(now.holes, cause))
    if not is_open and now.command != before.command and (now.command or "").startswith(_CANCEL):
        raise StopError(f"The copy of {editor.name} was cancelled.")
    if now.state == "stopped" and is_open:
        raise StopError(f"Vgroup {vgroup} has stopped, and its copy waits for it. {now.reason}")


def _hindrance(
    editor: CheckpointEditor, copying: Mapping[int, Checkpoint], is_settled: bool
) -> tuple[str | None, bool]:
    """Why the copy stands still, and whether that needs a person."""
    if any(checkpoint.state == "paused" for checkpoint in copying.values()):
        return f"The mapping is paused, until `tmq-bridge resume {editor.name}`.", False
    try:
        live = Live(ReplicaStatuses(editor.services.redis, editor.services.settings.name).read())
    except RetryError as error:
        return str(error), False
    reports = live.mappings(editor.name)
    if not reports:
        return "No bridge runs this mapping. The copy begins when one does.", False
    stops = [report["reason"] for report in reports if report["state"] == "stopped"]
    reasons = stops or [report["reason"] for report in reports if report["reason"] and is_settled]
    return next(iter(reasons), None), bool(stops)
