"""Pauses and resumes a mapping, for all replicas and through restarts."""

from collections.abc import Iterable
from dataclasses import replace

from bridge.mirror.checkpoint import Committed, State
from bridge.mirror.status import headroom_s
from bridge.mirror.troubles import expiry_advice
from bridge.operations.positions.editor import CheckpointEditor


def pause(editor: CheckpointEditor) -> dict[int, Committed]:
    return _set_state(editor, "pause", editor.topic.vgroups, "paused")


def resume(editor: CheckpointEditor) -> dict[int, Committed]:
    """Changes running vgroups too: a worker that could not commit has stopped without recording it."""
    return _set_state(editor, "resume", editor.stored.latest, "running")


def advice(editor: CheckpointEditor, paused: dict[int, Committed], unix_time: float) -> str:
    """Says how long the pause may last."""
    times = [stored.checkpoint.written_after for stored in paused.values()]
    oldest = None if None in times else min(filter(None, times), default=None)
    left_s = headroom_s(editor.topic.wal_retention_s, oldest, unix_time)
    return expiry_advice(editor.topic, left_s and max(left_s, 0))


def _set_state(
    editor: CheckpointEditor, verb: str, vgroups: Iterable[int], state: State
) -> dict[int, Committed]:
    editor.check_usable()
    return editor.edit(verb, vgroups, lambda _, checkpoint: replace(checkpoint, state=state, reason=None))
