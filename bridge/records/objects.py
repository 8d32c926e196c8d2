"""Lays out the values that are objects with named fields: Avro, and the three kinds of JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from bridge.errors import StopError
from bridge.records.documents import json_text
from bridge.records.fields import Field, match
from bridge.records.publisher import Published
from bridge.records.slots import Slot
from bridge.records.steps import Origin, Program, Spelling, Step, program_of

Value = Step | str | None
Parts = Iterator[Step | bytes]

_CONNECT_TYPES = {"int": "int32", "long": "int64"}
_CONNECT = "org.apache.kafka.connect.data"


def avro_record(published: Published, slots: Sequence[Slot]) -> Program:
    parts = [
        value.spelled(Spelling.AVRO) if isinstance(value, Step) else _avro_text(value, field.nullable)
        for field, value in _values(published, slots)
    ]
    return program_of([published.frame, *parts])


def json_object(published: Published, slots: Sequence[Slot], numbers: bool) -> Program:
    members = [(field.name, value) for field, value in _values(published, slots)]
    return program_of([b"{", *_members(members, Spelling.JSON_NUMBERS if numbers else Spelling.JSON), b"}"])


def connect_envelope(record: str, published: Published, slots: Sequence[Slot]) -> Program:
    """What Kafka Connect's `JsonConverter` reads with `schemas.enable=true`."""
    fields = [
        {"field": field.name, **_connect_type(json.loads(field.avro)), "optional": field.nullable}
        for field in published.fields
    ]
    schema = json_text({"type": "struct", "name": record, "optional": False, "fields": fields})
    members = [(field.name, _counted(value)) for field, value in _values(published, slots)]
    return program_of([b'{"schema":', schema, b',"payload":{', *_members(members, Spelling.CONNECT), b"}}"])


def tdengine_object(family: str, slots: Sequence[Slot]) -> Program:
    """As TDengine's Kafka connector writes a row: TDengine's own names, and the tags in an object."""
    columns = _by_label(family, [s for kind in ("column", "constant") for s in slots if s.kind == kind])
    tags = _by_label(family, [slot for slot in slots if slot.kind == "tag"])
    if tags and "tags" in columns:
        raise _clash(family, "tags")
    spelling = Spelling.TDENGINE_JSON
    parts: list[Step | bytes] = [b"{", *_members(columns.items(), spelling)]
    if tags:
        parts += [b',"tags":{' if columns else b'"tags":{', *_members(tags.items(), spelling), b"}"]
    return program_of([*parts, b"}"])


def json_array(values: Iterable[Value]) -> Program:
    parts: list[Step | bytes] = []
    for value in values:
        parts += [b"," if parts else b"[", _json_value(value, Spelling.JSON)]
    return program_of([*parts, b"]"])


def _values(published: Published, slots: Sequence[Slot]) -> Iterator[tuple[Field, Value]]:
    """Gives the value of each published field. One that no slot fills is null."""
    held = match(published.fields, [slot.field for slot in slots])
    values = {held[slot.field]: slot.value for slot in slots}
    unset_without: dict[Field, int | None] = {
        held[slot.field]: slot.value.index
        for slot in slots
        if isinstance(slot.value, Step) and slot.value.origin is Origin.COLUMN
    }
    unset_without |= {held[slot.field]: None for slot in slots if slot.unset}
    for field in published.fields:
        value = values.get(field)
        if field in values and field.name == "_unset":
            listed = [(f.name.encode(), unset_without[f]) for f in published.fields if f in unset_without]
            value = Step(Origin.UNSET, listed=tuple(listed))
        yield field, replace(value, nullable=field.nullable) if isinstance(value, Step) else value


def _by_label(family: str, slots: Sequence[Slot]) -> dict[str, Value]:
    """A column that has returned with another type has two slots, of which the block fills one."""
    values: dict[str, Value] = {}
    for slot in slots:
        if values.get(slot.label) is None:
            values[slot.label] = _counted(slot.value)
        elif slot.value is not None:
            raise _clash(family, slot.label)
    return values


def _clash(family: str, name: str) -> StopError:
    return StopError(
        f"A record of {family!r} would have the member {name!r} twice. "
        "Give the column another name with `columns.rename`."
    )


def _counted(value: Value) -> Value:
    return value.counted() if isinstance(value, Step) else value


def _members(members: Iterable[tuple[str, Value]], spelling: Spelling) -> Parts:
    for place, (name, value) in enumerate(members):
        if place:
            yield b","
        yield json_text(name) + b":"
        yield _json_value(value, spelling)


def _json_value(value: Value, spelling: Spelling) -> Step | bytes:
    return value.spelled(spelling) if isinstance(value, Step) else json_text(value)


def _connect_type(avro: Any) -> dict[str, Any]:
    if isinstance(avro, str):
        return {"type": _CONNECT_TYPES.get(avro, avro)}
    if avro["logicalType"] == "decimal":
        parameters = {"scale": str(avro["scale"]), "connect.decimal.precision": str(avro["precision"])}
        return {"type": "bytes", "name": f"{_CONNECT}.Decimal", "version": 1, "parameters": parameters}
    if avro["logicalType"] == "timestamp-millis":
        return {"type": "int64", "name": f"{_CONNECT}.Timestamp", "version": 1}
    # Connect has no type for a time that is finer than milliseconds.
    return {"type": "int64"}


def _avro_text(text: str | None, nullable: bool) -> bytes:
    if text is None:
        return b"\0"
    data = text.encode()
    out, rest = bytearray(b"\2" if nullable else b""), len(data) << 1
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest]) + data
