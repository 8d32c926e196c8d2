"""Keeps the value of a left-out tag out of the checkpoint, which stores a copy's choice of tables."""

from bridge.errors import StopError
from bridge.operations.positions.editor import CheckpointEditor
from bridge.records.choosing import Chooser


def refuse_left_out_tags(editor: CheckpointEditor, tags: list[str]) -> None:
    mapping, topic, catalog = editor.mapping, editor.topic, editor.catalog
    if not tags or mapping.columns.allows_all:
        return
    chooser = Chooser(mapping, topic, catalog, editor.wiring.lineages(topic, read_only=True))
    stables = [topic.table] if topic.table else catalog.stables(topic.database)
    for choice in chooser.choices.learn(stables).values():
        if named := [one.name for one in choice.left_out if one.is_tag and one.name in tags]:
            raise StopError(
                f"`columns` leaves out the tag {named[0]!r}, and --tag would store its value in Kafka. "
                "Name the tables with --table."
            )
