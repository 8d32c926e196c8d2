"""Closes holes for a command: by a person's choice, or because `verify` has found nothing missing."""

from collections.abc import Callable
from dataclasses import replace

from bridge.mirror.checkpoint import Checkpoint, Committed
from bridge.mirror.holes import COPIED, Hole, Holes
from bridge.operations.positions.editor import CheckpointEditor


def accept(editor: CheckpointEditor, cause: str) -> dict[int, Committed]:
    """Gives the vgroups that had a hole of this cause. A deleted topic concerns them all."""
    if cause == "deleted_topic":
        if not (topics := editor.deleted_topics()):
            return {}
        editor.check_usable()
        editor.deletions.forget(topics)
        # The commit takes the topics off the record, and makes each stopped worker try again.
        return editor.edit("accept", editor.stored.latest, lambda _, checkpoint: checkpoint)
    return _close(editor, "accept", lambda _, hole: hole.cause == cause)


def waiting(editor: CheckpointEditor) -> dict[int, Holes]:
    """The holes that no copy is working through, by vgroup."""
    checkpoints = {vgroup: stored.checkpoint for vgroup, stored in editor.stored.latest.items()}
    return {
        v: tuple(hole for hole in each.holes if hole.cause not in COPIED) for v, each in checkpoints.items()
    }


def close_verified(editor: CheckpointEditor, verified: dict[int, Holes]) -> bool:
    """Closes these holes, unless they have grown since. Tells whether it has closed any."""
    return bool(_close(editor, "verified", lambda vgroup, hole: hole in verified.get(vgroup, ())))


def _close(
    editor: CheckpointEditor, verb: str, is_chosen: Callable[[int, Hole], bool]
) -> dict[int, Committed]:
    def without(vgroup: int, checkpoint: Checkpoint) -> Checkpoint:
        return replace(
            checkpoint, holes=tuple(hole for hole in checkpoint.holes if not is_chosen(vgroup, hole))
        )

    latest = editor.stored.latest
    vgroups = [
        v for v, stored in latest.items() if any(is_chosen(v, hole) for hole in stored.checkpoint.holes)
    ]
    if vgroups:
        editor.check_usable()
    return editor.edit(verb, vgroups, without)
