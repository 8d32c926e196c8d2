"""Makes the plan for a family and layout: its topic, its published schema, and the steps of key and value."""

import json
from collections.abc import Sequence
from dataclasses import replace

from bridge.blocks.columns import Layout
from bridge.errors import StopError
from bridge.records.conversion import Conversion
from bridge.records.encode import Plan
from bridge.records.families import Family
from bridge.records.fields import match
from bridge.records.names import kafka_topic, record_name
from bridge.records.publisher import Published
from bridge.records.slots import Slot
from bridge.records.steps import Program, Recipe, Spelling, Step

# Kafka's framing of a record and its batch, and the header apart from its names.
_OVERHEAD_BYTES = 200


class Planner:
    """When `plan` returns, the Kafka topic exists and the schema is published.

    It keeps no state, so several threads may call it at once.
    """

    def __init__(self, shared: Conversion) -> None:
        self._site = shared.site
        self._mapping = shared.mapping
        self._topic = shared.topic
        self._destinations = shared.destinations
        self._publisher = shared.publisher
        self._slots = shared.slots

    def plan(self, family: Family, layout: Layout) -> Plan | None:
        if not family.mirrored:
            return None
        slots = self._slots.of(family, layout)
        key, time_column = self._key(family, slots), self._time_column(slots)
        topic = kafka_topic(self._site, self._mapping, self._topic, family.name)
        limits = self._destinations.for_rows(topic)
        mirrored = [slot for slot in slots if slot.mirrored]
        published = self._publisher.covering(
            topic, record_name(self._mapping, family.name), [slot.field for slot in mirrored]
        )
        return Plan(
            Recipe(
                layout=layout,
                topic=topic,
                key=key,
                value=self._value(published, mirrored),
                max_bytes=limits.max_bytes
                - _OVERHEAD_BYTES
                - len(f"{self._site}{self._topic.name}".encode()),
                time_column=time_column,
                max_age_ms=limits.max_age_ms,
                max_lead_ms=limits.max_lead_ms,
            )
        )

    def _value(self, published: Published, slots: Sequence[Slot]) -> Program:
        held = match(published.fields, [slot.field for slot in slots])
        values = {held[slot.field]: slot.value for slot in slots}
        unset = {held[slot.field] for slot in slots if slot.unset}
        for field in published.fields:
            if field in values and field.name == "_unset":
                values[field] = ",".join(f.name for f in published.fields if f in unset) or None
        is_json = self._mapping.format == "json"
        parts: list[Step | bytes] = [b"{" if is_json else published.frame]
        for place, field in enumerate(published.fields):
            if is_json:
                parts.append(f'{"," if place else ""}"{field.name}":'.encode())
            value = values.get(field)
            if isinstance(value, Step):
                parts.append(replace(value, nullable=field.nullable))
            else:
                parts.append(_json(value) if is_json else _avro(value, field.nullable))
        return Program.of(Spelling.JSON, [*parts, b"}"]) if is_json else Program.of(Spelling.AVRO, parts)

    def _key(self, family: Family, slots: Sequence[Slot]) -> Program | None:
        wanted = self._mapping.key
        if isinstance(wanted, str):
            steps = [s.value for s in slots if s.field.name == "tbname" and isinstance(s.value, Step)]
            return Program(Spelling.PLAIN, (steps[0],)) if wanted == "table" and steps else None
        parts: list[Step | bytes] = []
        for name in wanted:
            slot = next((slot for slot in slots if name in slot.names), None)
            if slot is None:
                known = ", ".join(dict.fromkeys(slot.names[-1] for slot in slots if slot.names))
                raise StopError(f"`key` names {name!r}, which {family.name!r} lacks. Choose from: {known}.")
            parts += [
                b"," if parts else b"[",
                slot.value if isinstance(slot.value, Step) else _json(slot.value),
            ]
        return Program.of(Spelling.JSON, [*parts, b"]"])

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


def _json(text: str | None) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode()


def _avro(text: str | None, nullable: bool) -> bytes:
    if text is None:
        return b"\0"
    data = text.encode()
    out, rest = bytearray(b"\2" if nullable else b""), len(data) << 1
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest]) + data
