"""Keeps each audit journal in a Kafka topic of its own.

The audit would take another mapping's entries for its own, and a consumer of rows could not decode them.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bridge.config.mapping import MappingSettings

if TYPE_CHECKING:
    from bridge.config.settings import Settings

# A name from TDengine never brings a dot into a topic's name.
ANY_NAME = "[^.]+"
_NOT_IN_A_TOPIC = re.compile(r"[^A-Za-z0-9_-]|_(?=x[0-9A-F]{4})")


def topic_part(name: str) -> str:
    """A name from TDengine as it stands in a Kafka topic's. What only looks like an escape is escaped too."""
    return _NOT_IN_A_TOPIC.sub(lambda match: f"_x{ord(match[0]):04X}_", name)


def refuse_shared_journals(settings: "Settings") -> None:
    for mapping in settings.audited_mappings:
        if use := next(_other_uses(settings, mapping), None):
            raise ValueError(
                f"{settings.journal_topic(mapping)} is the audit's journal of {mapping.name}, and {use}. "
                f"Give the mapping {mapping.name} an `audit.journal_topic` that nothing else uses"
            )


def _other_uses(settings: "Settings", owner: MappingSettings) -> Iterator[str]:
    journal = settings.journal_topic(owner)
    uses = [(settings.checkpoint_topic, "the checkpoints"), (settings.schemas_topic, "the schemas")]
    for mapping in settings.mappings:
        uses.append((settings.dead_letter_topic(mapping), f"the dead letters of {mapping.name}"))
        uses.append((mapping.meta_topic or "", f"the events of {mapping.name}"))
        uses.append((mapping.heartbeat_topic or "", f"the heartbeats of {mapping.name}"))
    uses += [
        (settings.journal_topic(mapping), f"the journal of {mapping.name}")
        for mapping in settings.audited_mappings
        if mapping is not owner
    ]
    yield from (f"also holds {what}" for topic, what in uses if topic == journal)
    # A default name is not refused for what some later supertable might be called, or an upgrade could
    # invalidate a configuration. The mapping stops if rows are ever routed there.
    unknown = ANY_NAME if owner.audit.journal_topic else "(?!)"
    for mapping in settings.mappings:
        if re.fullmatch(rows_pattern(settings.name, mapping, unknown), journal):
            yield f"rows of {mapping.name} can go there too"


def rows_pattern(site: str, mapping: MappingSettings, unknown: str) -> str:
    """Matches the mapping's topics of rows. `unknown` stands for each name that only TDengine knows."""
    # Only TDengine knows whether a TMQ topic is a whole database's, which adds the supertable.
    default = r"{topic}\.{stable}" if mapping.database else r"{topic}(\.{stable})?"
    template = mapping.kafka_topic.replace(".", r"\.") if mapping.kafka_topic else default
    source = topic_part(mapping.source)
    database = source if mapping.database else unknown
    return template.format(name=site, topic=source, database=database, stable=unknown, table=unknown)
