"""Keeps the value of a left-out tag out of the checkpoint, which stores a copy's choice of tables."""

from contextlib import closing

from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.records.choosing import Chooser
from bridge.service.wiring import Services, Wiring


def refuse_left_out_tags(services: Services, mapping: MappingSettings, topic: Topic, tags: list[str]) -> None:
    if not tags or mapping.columns.allows_all:
        return
    with closing(Wiring(services, mapping)) as wiring:
        chooser = Chooser(mapping, topic, wiring.catalog, wiring.lineages(topic, read_only=True))
        stables = [topic.table] if topic.table else wiring.catalog.stables(topic.database)
        for choice in chooser.choices.learn(stables).values():
            if named := [one.name for one in choice.left_out if one.is_tag and one.name in tags]:
                raise StopError(
                    f"`columns` leaves out the tag {named[0]!r}, and --tag would store its value in Kafka. "
                    "Name the tables with --table."
                )
