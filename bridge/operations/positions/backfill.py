"""Asks a mapping's workers to copy stored rows, and follows how far they are."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bridge.errors import RetryError, StopError
from bridge.history.copier import check_copyable
from bridge.mirror.acquire import Lease
from bridge.mirror.checkpoint import Backfill, Checkpoint, Committed
from bridge.offsets.replicas import ReplicaStatuses
from bridge.operations.positions.editor import CheckpointEditor
from bridge.operations.positions.stored import read_kafka
from bridge.operations.status.live import Live

_CANCEL = "cancel"
_LOOK_S = 0.5
# A replica's status may be from before the request, which also makes a stopped worker try again.
_STOP_CONFIRMED_S = 15


@dataclass(frozen=True, slots=True)
class Progress:
    share: float
    rows: int
    """As last seen: a vgroup's count leaves its checkpoint with the last chunk."""
    hindrance: str | None


def request(
    editor: CheckpointEditor,
    from_time: int | None,
    to_time: int | None,
    tables: Sequence[str],
    rate: float | None,
) -> dict[int, Committed]:
    """`rate` is for all vgroups together."""
    check_copyable(editor.topic)
    editor.check_usable()
    for stored in editor.positions.latest.values():
        _check_free(editor, stored.checkpoint)
    vgroups = editor.topic.vgroups
    each = rate / len(vgroups) if rate else editor.wiring.mapping.history_rows_per_s
    wanted = Backfill(from_time, to_time, tuple(tables), each)
    return editor.change("backfill", {v: partial(_with_backfill, editor, v, wanted) for v in vgroups})


def cancel(editor: CheckpointEditor) -> dict[int, Committed]:
    """Gives the vgroups that were copying."""
    copying = [v for v, stored in editor.positions.latest.items() if stored.checkpoint.backfill]
    if editor.wiring.mapping.start == "history":
        # Their first start would begin one.
        copying += set(editor.topic.vgroups) - editor.positions.vgroups
    return editor.change(_CANCEL, {v: partial(_with_backfill, editor, v, None) for v in copying})


def follow(editor: CheckpointEditor, requested: Mapping[int, Committed]) -> Iterator[Progress]:
    """Ends when every vgroup has finished, and raises if one will not."""
    copying = {vgroup: stored.checkpoint for vgroup, stored in requested.items()}
    rows = dict.fromkeys(requested, 0)
    healthy_at = time.monotonic()
    while True:
        for vgroup, stored in _look(editor).items():
            if vgroup in copying and stored.checkpoint.sequence > copying[vgroup].sequence:
                _check_goes_on(editor, vgroup, copying.pop(vgroup), stored.checkpoint)
                if stored.checkpoint.backfill:
                    copying[vgroup], rows[vgroup] = stored.checkpoint, stored.checkpoint.backfill.rows
        left = sum(1 - checkpoint.backfill.share for checkpoint in copying.values() if checkpoint.backfill)
        hindrance, is_stop = _hindrance(editor, copying) if copying else (None, False)
        if not is_stop:
            healthy_at = time.monotonic()
        elif time.monotonic() - healthy_at > _STOP_CONFIRMED_S:
            raise StopError(f"{editor.name} has stopped, and the copy waits for it. {hindrance}")
        yield Progress(1 - left / len(requested), sum(rows.values()), hindrance)
        if not copying:
            return
        time.sleep(_LOOK_S)


def _check_free(editor: CheckpointEditor, checkpoint: Checkpoint) -> None:
    if checkpoint.backfill is not None:
        raise StopError(
            f"{editor.name} has a copy of stored rows to finish first. Follow it with `tmq-bridge status "
            f"--watch`, or end it with `tmq-bridge backfill {editor.name} --cancel`."
        )


def _with_backfill(
    editor: CheckpointEditor, vgroup: int, wanted: Backfill | None, lease: Lease
) -> Checkpoint:
    checkpoint = editor.current(vgroup, lease)
    if wanted is not None:
        _check_free(editor, checkpoint)
    # A stopped worker tries again after any command, so its old reason no longer holds.
    state = checkpoint.state if checkpoint.state == "paused" else "running"
    return replace(checkpoint, backfill=wanted, state=state, reason=None)


def _look(editor: CheckpointEditor) -> Mapping[int, Committed]:
    with suppress(RetryError):
        return editor.wiring.offsets.load().checkpoints
    with suppress(RetryError):
        return read_kafka(editor.wiring.services.checkpoints).get(editor.name, {})
    return {}


def _check_goes_on(editor: CheckpointEditor, vgroup: int, before: Checkpoint, now: Checkpoint) -> None:
    if now.command != before.command and (now.command or "").startswith((_CANCEL, "backfill")):
        raise StopError(f"The copy of {editor.name} was cancelled.")
    if now.state == "stopped" and now.backfill:
        raise StopError(f"Vgroup {vgroup} has stopped, and its copy waits for it. {now.reason}")


def _hindrance(editor: CheckpointEditor, copying: Mapping[int, Checkpoint]) -> tuple[str | None, bool]:
    """Why the copy stands still, and whether that needs a person."""
    if any(checkpoint.state == "paused" for checkpoint in copying.values()):
        return f"The mapping is paused, until `tmq-bridge resume {editor.name}`.", False
    try:
        live = Live(ReplicaStatuses(editor.wiring.services.redis, editor.wiring.settings.name).read())
    except RetryError as error:
        return str(error), False
    reports = live.mappings(editor.name)
    if not reports:
        return "No bridge runs this mapping. The copy begins when one does.", False
    stops = [report["reason"] for report in reports if report["state"] == "stopped"]
    reasons = stops or [report["reason"] for report in reports if report["reason"]]
    return next(iter(reasons), None), bool(stops)
