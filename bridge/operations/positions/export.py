"""What `backfill --to-topic` checks before its copy and after it."""

import re

from bridge.config.base import ConfigError
from bridge.config.journals import ANY_NAME, rows_pattern
from bridge.config.mapping import check_rows_template
from bridge.errors import StopError
from bridge.kafka.keys import Ends, ends_of, keys_since
from bridge.operations.positions.editor import CheckpointEditor
from bridge.operations.positions.extent import Extent
from bridge.records.names import kafka_topic
from bridge.repair.export import ORIGIN

_CREATED_AHEAD = 20


def prepare(editor: CheckpointEditor, template: str, extent: Extent) -> None:
    """Refuses a template that leads to a topic in use. Creates the first topics, to learn that it can."""
    try:
        check_rows_template(template)
    except ValueError as error:
        raise ConfigError(f"--to-topic: {error}.") from None
    settings, target = editor.services.settings, editor.mapping.with_kafka_topic(template)
    topics = sorted({kafka_topic(settings.name, target, editor.topic, name, name) for name in extent.stables})
    fits = re.compile(rows_pattern(settings.name, target, ANY_NAME)).fullmatch
    used = [*filter(fits, sorted(settings.topics_without_rows | set(editor.deletions.recorded())))]
    for mapping in settings.mappings:
        used += filter(re.compile(rows_pattern(settings.name, mapping, ANY_NAME)).fullmatch, topics)
    if used:
        raise ConfigError(
            f"--to-topic leads to {used[0]}, which a mapping writes to or may. Give it a prefix of its own."
        )
    count = extent.tables if target.has_table_topics else len(topics)
    if count > target.max_table_topics:
        raise ConfigError(
            f"--to-topic leads to {count:,} topics. Raise `max_table_topics`, or let tables share a topic."
        )
    if not target.has_table_topics:
        destinations = editor.wiring.export_topics(target)
        for topic in topics[:_CREATED_AHEAD]:
            destinations.for_rows(topic)


def dead_letter_ends(editor: CheckpointEditor) -> Ends:
    services = editor.services
    topic = services.settings.dead_letter_topic(editor.mapping)
    return ends_of(services.cluster, topic) if editor.mapping.on_bad_row == "dead_letter" else {}


def check_whole(editor: CheckpointEditor, before: Ends) -> None:
    """Raises if the copy has set rows aside. It opens no hole for them, so only its dead letters tell."""
    if editor.mapping.on_bad_row == "stop":
        return
    settings = editor.services.settings
    topic = settings.dead_letter_topic(editor.mapping)
    sources = tuple(
        f"{settings.name}/{editor.topic.name}/{v}/{ORIGIN}/".encode() for v in editor.topic.vgroups
    )
    keys = keys_since(editor.services.cluster, settings, topic, before)
    if count := sum(key.startswith(sources) for key in keys):
        raise StopError(
            f"The copy has ended, but not every row was sent. The dead letters in {topic}, {count:,} in all, "
            "give the reason. Mend that setting, and copy their tables again."
        )
