"""Legal names for Avro and Kafka. Each depends on the original alone, and no two originals share one."""

import hashlib
import re

from bridge.config.journals import topic_part
from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic

# An underscore that already starts something like an escape is escaped too.
_LOOKALIKE = r"_(?=x[0-9A-F]{4})"
_NOT_AVRO = re.compile(rf"^[0-9]|[^A-Za-z0-9_]|{_LOOKALIKE}")
_MAX_TOPIC = 249
# Avro forbids these as the name of a record.
_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}


def _escape(text: str) -> str:
    return f"_x{ord(text[0]):04X}_{text[1:]}"


def avro_name(name: str, reserved: bool = False) -> str:
    legal = _NOT_AVRO.sub(lambda match: _escape(match[0]), name)
    return _escape(legal) if reserved else legal


def record_name(mapping: MappingSettings, family: str) -> str:
    template = mapping.record_name or "tdengine.{stable}"
    return template.replace("{stable}", avro_name(family, reserved=family in _PRIMITIVES))


def topic_template(mapping: MappingSettings, topic: Topic) -> str:
    return mapping.kafka_topic or ("{topic}.{stable}" if topic.kind == "database" else "{topic}")


def kafka_topic(site: str, mapping: MappingSettings, topic: Topic, family: str, table: str = "") -> str:
    stable = (topic.table or family) if topic.kind == "query" else family
    values = {"topic": topic.name, "stable": stable, "table": table, "database": topic.database, "name": site}
    legal = {key: topic_part(value) for key, value in values.items()}
    name = topic_template(mapping, topic).format_map(legal)
    if len(name) <= _MAX_TOPIC:
        return name
    digest = "_x" + hashlib.sha256(name.encode()).hexdigest()[:32].upper()
    return name[: _MAX_TOPIC - len(digest)] + digest


def shares_topics(mapping: MappingSettings, topic: Topic) -> bool:
    """Whether records of several names go to one Kafka topic."""
    several_names = topic.kind == "database" and "{stable}" in (mapping.record_name or "{stable}")
    return several_names and not mapping.has_table_topics and "{stable}" not in topic_template(mapping, topic)


def is_utf8(name: bytes) -> bool:
    """Whether a table's name is text, which it must be for a statement to name the table."""
    return name.isascii() or name.decode(errors="replace").encode() == name
