"""The bridge's own conversion, with nothing created and nothing published."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace

from bridge.blocks.columns import Column, Description, Layout
from bridge.columns.choice import InMemory
from bridge.errors import RetryError, StopError
from bridge.kafka.registry import Registry
from bridge.kafka.schemas_topic import framed
from bridge.kafka.topics import limits_of
from bridge.mirror.ports import Topic
from bridge.output.destinations import Limits
from bridge.output.schemas import Schema, SchemaStore, Version
from bridge.records.context import MappingContext
from bridge.records.families import Family
from bridge.records.names import kafka_topic, record_name
from bridge.records.planner import Planner
from bridge.records.publisher import Publisher
from bridge.records.table_routes import name_column
from bridge.service.wiring import Wiring
from bridge.tdengine.sql import identifier
from bridge.tdengine.topic_sql import TopicSql


@dataclass(frozen=True, slots=True)
class Outline:
    """What a supertable, normal table or query topic is mirrored as."""

    kafka_topic: str
    record: str
    published: bool
    schema: Schema | None
    """None in a format that has none."""


class DryRun:
    """Stands in for the conversion's `Destinations` and `SchemaStore`, and keeps new schemas in memory.

    With `alone`, it asks neither Kafka nor the registry, and acts as if both were empty.
    """

    def __init__(self, wiring: Wiring, topic: Topic, alone: bool = False) -> None:
        self.frames: dict[bytes, Schema] = {}
        self._wiring = wiring
        self._topic = topic
        self._store: SchemaStore | None = None if alone else wiring.schema_store(topic, read_only=True)
        self._published: dict[tuple[str, str], list[Version]] = {}
        self._unpublished: dict[tuple[str, str], list[Version]] = defaultdict(list)
        settings, mapping = wiring.settings, wiring.mapping
        self.context = MappingContext(
            site=settings.name,
            mapping=mapping,
            topic=topic,
            dead_letter_topic=settings.dead_letter_topic(mapping),
            catalog=wiring.catalog,
            destinations=self,
            publisher=Publisher(self),
            lineages=InMemory() if alone else wiring.lineages(topic, read_only=True),
        )

    def outline(self, name: str) -> Outline:
        """Plans an insert of every column. Raises what would stop a worker at such a row."""
        context = self.context
        family, layout = self._query(name) if context.topic.kind == "query" else self._table(name)
        if context.mapping.has_table_topics:
            family = replace(family, table=self._some_table(family, layout))
        Planner(context).plan(family, layout)
        place = (
            kafka_topic(context.site, context.mapping, context.topic, name, family.table),
            record_name(context.mapping, name),
        )
        if not context.mapping.has_schema:
            return Outline(*place, published=False, schema=None)
        return Outline(*place, not self._unpublished[place], self.history(*place)[-1].schema)

    def check_accepted(self, outline: Outline) -> None:
        registry = self._store
        if outline.published or outline.schema is None or not isinstance(registry, Registry):
            return
        subject = registry.subject(outline.kafka_topic, outline.record)
        if not registry.accepts(outline.kafka_topic, outline.record, outline.schema):
            raise StopError(
                f"The registry would refuse the schema of {outline.record} for the subject {subject}. Choose "
                "another `kafka_topic` or `subject_strategy`, or set the subject's compatibility to BACKWARD."
            )
        if not self._wiring.mapping.auto_register:
            raise StopError(
                f"`auto_register` is off, and the subject {subject} lacks the schema of {outline.record}. "
                f"Register the one that `tmq-bridge preview {self._wiring.mapping.name} --json` prints."
            )

    def for_rows(self, topic: str) -> Limits:
        info = self._wiring.services.cluster.topic(topic) if self._store else None
        return (
            limits_of(info, self._wiring.settings).beside(self._wiring.mapping.headers) if info else Limits()
        )

    for_notes = for_rows

    def history(self, topic: str, record: str) -> list[Version]:
        if (topic, record) not in self._published:
            self._published[topic, record] = self._store.history(topic, record) if self._store else []
        versions = self._published[topic, record] + self._unpublished[topic, record]
        self.frames |= {version.frame: version.schema for version in versions}
        return versions

    def publish(self, topic: str, record: str, schema: Schema) -> Version:
        self._unpublished[topic, record].append(version := framed(schema))
        self.frames[version.frame] = schema
        return version

    def _some_table(self, family: Family, layout: Layout) -> str:
        """Names a table to stand for all of the family's, where each has a topic of its own."""
        if family.is_query:
            name_column(self._topic, layout)
        name = self._topic.table or family.name
        if not family.description.tags:
            return name
        sql = f"SELECT TAGS tbname FROM {identifier(self._topic.database, name)} LIMIT 1"
        return next((str(table) for (table,) in self._wiring.catalog.rows(sql)), name)

    def _table(self, name: str) -> tuple[Family, Layout]:
        description = self._describe(name)
        family = self.context.chooser.family(name, description)
        columns = description.columns
        return replace(family, decimals=dict(enumerate(columns))), Layout(columns, (), self._topic.precision)

    def _query(self, name: str) -> tuple[Family, Layout]:
        description = self._describe(self._topic.table) if self._topic.table else Description((), ())
        stored = {column.name: column for column in (*description.columns, *description.tags)}
        sources = {item.alias: item.column for item in TopicSql.parse(self._topic.sql).items if item.alias}
        columns = []
        for column in self._selected(name):
            # The topic's own list gives a decimal no precision or scale.
            source = stored.get(sources.get(column.name) or column.name)
            if column.is_decimal and source and source.is_decimal:
                column = Column(column.name, source.type, source.digits, source.scale)
            columns.append(column)
        layout = Layout(tuple(columns), tuple(range(len(columns))), self._topic.precision)
        return self.context.chooser.family(name, description), layout

    def _selected(self, topic: str) -> list[Column]:
        # This refuses a list that is too long for the catalog to hold.
        self._wiring.catalog.selected_names(topic)
        found = self._wiring.catalog.system("ins_topics", ["schema"], topic_name=topic)
        listed = [entry for (text,) in found for entry in json.loads(text)]
        return [Column.parse(entry["name"], entry["type"]) for entry in listed]

    def _describe(self, table: str) -> Description:
        description = self._wiring.catalog.describe(self._topic.database, table)
        if description is None:
            raise RetryError(f"The table {table!r} has just been dropped. Try again.")
        return description
