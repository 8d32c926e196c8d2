"""Makes the plan for a family and layout: its topic, its published schema, and the steps of key and value."""

from collections.abc import Sequence

from bridge.blocks.columns import Layout
from bridge.errors import StopError
from bridge.records import lines, objects
from bridge.records.context import MappingContext
from bridge.records.encode import Plan
from bridge.records.families import Family
from bridge.records.names import kafka_topic, record_name
from bridge.records.slots import Slot
from bridge.records.steps import Program, Recipe, Step

# Kafka's framing of a record and its batch, and the header apart from its names.
_OVERHEAD_BYTES = 200


class Planner:
    """Makes plans. When `plan` returns, the Kafka topic exists and the schema is published.

    It keeps no state, so several threads may call it at once.
    """

    def __init__(self, context: MappingContext) -> None:
        self._site = context.site
        self._mapping = context.mapping
        self._topic = context.topic
        self._destinations = context.destinations
        self._publisher = context.publisher
        self._slots = context.slots
        self._chooser = context.chooser

    def plan(self, family: Family, layout: Layout) -> Plan:
        self._chooser.check(family)
        slots = self._slots.of(family, layout)
        return self._plan(family, layout, slots, self._time_column(slots))

    def plan_delete(self, family: Family, layout: Layout) -> Plan | None:
        """Gives None if no row of the family has had a schema, so that there is nothing to delete."""
        published = self._publisher.fields(self._kafka_topic(family), record_name(self._mapping, family.name))
        if not published:
            return None
        if family.tags:
            self._chooser.check(family)
        return self._plan(family, layout, self._slots.of_delete(family, layout, published), None)

    def _kafka_topic(self, family: Family) -> str:
        return kafka_topic(self._site, self._mapping, self._topic, family.name, family.table)

    def _plan(self, family: Family, layout: Layout, slots: Sequence[Slot], time_column: int | None) -> Plan:
        key, topic = self._key(family, slots), self._kafka_topic(family)
        limits = self._destinations.for_rows(topic)
        return Plan(
            Recipe(
                layout=layout,
                topic=topic,
                key=key,
                value=self._value(family, topic, [slot for slot in slots if slot.mirrored]),
                max_bytes=limits.max_bytes
                - _OVERHEAD_BYTES
                - len(f"{self._site}{self._topic.name}".encode()),
                time_column=time_column,
                max_age_ms=limits.max_age_ms,
                max_lead_ms=limits.max_lead_ms,
            )
        )

    def _value(self, family: Family, topic: str, slots: Sequence[Slot]) -> Program:
        mapping, stable = self._mapping, self._topic.table or family.name
        match mapping.format:
            case "line":
                return lines.influx_line(stable, family, slots)
            case "tdengine-line":
                return lines.tdengine_line(stable, slots)
            case "tdengine-json":
                return objects.tdengine_object(stable, slots)
        record = record_name(mapping, family.name)
        published = self._publisher.covering(topic, record, [slot.field for slot in slots])
        match mapping.format:
            case "avro":
                return objects.avro_record(published, slots)
            case "json":
                return objects.json_object(published, slots, mapping.json_numbers)
            case "connect-json":
                return objects.connect_envelope(record, published, slots)

    def _key(self, family: Family, slots: Sequence[Slot]) -> Program:
        wanted = self._mapping.key
        if isinstance(wanted, str):
            steps = [s.value for s in slots if s.field.name == "tbname" and isinstance(s.value, Step)]
            return tuple(steps[:1]) if wanted == "table" else ()
        values = []
        for name in wanted:
            slot = next((slot for slot in slots if name in slot.names), None)
            if slot is None:
                known = ", ".join(dict.fromkeys(slot.names[-1] for slot in slots if slot.names))
                raise StopError(f"`key` names {name!r}, which {family.name!r} lacks. Choose from: {known}.")
            if slot.left_out:
                raise StopError(
                    f"`key` names {name!r}, which `columns` leaves out of {family.name!r}. Take it out of "
                    "the key, or mirror it. `tags: false` keeps tags out of the value alone."
                )
            values.append(slot.value)
        return objects.json_array(values)

    def _time_column(self, slots: Sequence[Slot]) -> int | None:
        if self._mapping.kafka_timestamp != "row":
            return None
        for slot in slots:
            if slot.primary and isinstance(slot.value, Step):
                return slot.value.index
        raise StopError(
            "`kafka_timestamp: row` needs the primary timestamp, which the topic does not select under its "
            "own name. Select it, or remove the setting."
        )
