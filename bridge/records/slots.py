"""Decides what a block's record holds: each field that it wants, and where the value comes from."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from cachetools import LRUCache

from bridge.blocks.columns import PRECISIONS, Column, DamagedError, Layout, Type
from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.records import json_tag
from bridge.records.declared import written_columns
from bridge.records.families import Family
from bridge.records.fields import Field
from bridge.records.names import avro_name
from bridge.records.steps import Origin, Step

_TIMESTAMPS = ("timestamp-millis", "timestamp-micros", "timestamp-nanos")
_MAX_DIGITS = 38
_KNOWN_SLOTS = 10_000
_NEVER_STORED = (Type.NULL, Type.JSON)
_AVRO: dict[Type, Any] = {
    Type.BOOL: "boolean",
    Type.FLOAT: "float",
    Type.DOUBLE: "double",
    **dict.fromkeys(
        (Type.TINYINT, Type.SMALLINT, Type.INT, Type.TINYINT_UNSIGNED, Type.SMALLINT_UNSIGNED), "int"
    ),
    **dict.fromkeys((Type.INT_UNSIGNED, Type.BIGINT), "long"),
    Type.BIGINT_UNSIGNED: {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 0},
    **dict.fromkeys((Type.VARCHAR, Type.NCHAR, Type.JSON), "string"),
    **dict.fromkeys((Type.VARBINARY, Type.BLOB, Type.MEDIUMBLOB, Type.GEOMETRY), "bytes"),
}


@dataclass(frozen=True, slots=True)
class Slot:
    field: Field
    value: Step | str | None
    """A cell, a constant text, or null."""
    names: tuple[str, ...] = ()
    """What `key` may call it."""
    mirrored: bool = True
    left_out: bool = False
    """By `columns`, so that not even the key may hold it."""
    unset: bool = False
    primary: bool = False
    kind: str = "column"
    """As a field's `tdengine.kind`, but this also tells a query topic's tags from its columns."""

    @property
    def name(self) -> str:
        """In TDengine."""
        return self.names[0]

    @property
    def label(self) -> str:
        """For the formats that can carry any name."""
        label = self.names[-1]
        return f"{label}_unscaled" if self.field.get("type") == "UNSCALED" else label


_UNSET = Slot(Field.of("_unset", "string", {"kind": "unset"}), None, kind="unset")


class Slots:
    """Gives the slots of a family's blocks with one layout. It does no I/O.

    A mapping's worker threads share it, since they mostly ask the same. It caches by a family's content and
    not by its name, so a table that is made again with other columns gets other slots.
    """

    def __init__(self, mapping: MappingSettings, topic: Topic) -> None:
        self._mapping = mapping
        self._topic = topic
        self._known: LRUCache[object, tuple[Slot, ...]] = LRUCache(_KNOWN_SLOTS, len)
        self._lock = threading.Lock()

    def of(self, family: Family, layout: Layout) -> tuple[Slot, ...]:
        """Gives the slots in the order in which they claim a name."""
        key = family.content, layout
        with self._lock:
            slots = self._known.get(key) or tuple(self._make(family, layout))
            if len(slots) <= _KNOWN_SLOTS:
                self._known[key] = slots
        return slots

    def of_delete(self, family: Family, layout: Layout, published: Sequence[Field]) -> list[Slot]:
        """Gives those of a changelog's delete. Its `Table` has the family's tags, the name and two times."""
        name_at, constants = len(family.tags), self._constants()
        own = {*self._mapping.own_fields, *(slot.field.name for slot in constants)}
        # The first column that a schema gets is always the timestamp.
        time = next(field for field in published if field.name not in own)
        op, until = self._operation("delete", layout)
        step = Step(
            Origin.TAG, name_at + 1, Type.TIMESTAMP, self._mapping.written_precision(layout.precision)
        )
        step = step.counted() if self._mapping.timestamps == "long" else step
        slots = [
            _table_slot(Step(Origin.TAG, name_at, nullable=False, name="tbname")),
            Slot(time, step),
            op,
            replace(until, value=replace(step, index=name_at + 2)),
            *constants,
        ]
        if family.tags:
            # With the columns in `_unset`, a consumer need not know which fields are tags.
            columns = self._unwritten(family, layout, family.description.columns[1:])
            slots += [_UNSET, *columns, *self._tags(family, layout, Origin.TAG, 0)]
        return slots

    def _constants(self) -> list[Slot]:
        return [
            Slot(
                Field.of(avro_name(name), "string", {"kind": "constant", "name": name}),
                text,
                (name,),
                kind="constant",
            )
            for name, text in self._mapping.fields.items()
        ]

    def _operation(self, op: str, layout: Layout) -> tuple[Slot, Slot]:
        """Gives `_op`, and an `_until` that is null."""
        unit = self._mapping.written_precision(layout.precision)
        until = Field.of("_until", self._time_avro(unit), {"kind": "until", "precision": PRECISIONS[unit]})
        return Slot(Field.of("_op", "string", {"kind": "op"}), op, kind="op"), Slot(until, None, kind="until")

    def _time_avro(self, unit: int) -> Any:
        if self._mapping.timestamps == "long":
            return "long"
        return {"type": "long", "logicalType": _TIMESTAMPS[unit]}

    def _make(self, family: Family, layout: Layout) -> list[Slot]:
        constants = self._constants()
        if self._topic.kind == "query":
            return constants + self._selected(family, layout)
        if layout.stored:
            last = len(layout.columns) - 1
            name, origin, first_tag = Step(Origin.COLUMN, last), Origin.COLUMN, last - len(family.tags)
        else:
            name, origin, first_tag = Step(Origin.TABLE), Origin.TAG, 0
        table = _table_slot(replace(name, nullable=False, name="tbname"))
        operation = self._operation("write", layout) if self._mapping.changelog else ()
        tags = self._tags(family, layout, origin, first_tag)
        return [table, _UNSET, *operation, *constants, *self._columns(family, layout), *tags]

    def _tags(self, family: Family, layout: Layout, origin: Origin, first: int) -> list[Slot]:
        return [
            replace(
                self._slot("tag", tag, family, layout, origin, index),
                mirrored=self._mapping.tags and family.choice.allows(tag.name),
                unset=family.lacks_tags,
                kind="tag",
            )
            for index, tag in enumerate(family.tags, first)
        ]

    def _columns(self, family: Family, layout: Layout) -> list[Slot]:
        written = written_columns(family, layout)
        if written[0].type is not Type.TIMESTAMP or any(c.type in _NEVER_STORED for c in written):
            raise DamagedError("a block has columns that no table can have")
        slots = [
            self._slot("column", column, family, layout, Origin.COLUMN, index)
            for index, column in enumerate(written)
        ]
        for index in range(len(written)):
            if not family.shows(layout, index):
                slots[index] = replace(slots[index], mirrored=False, left_out=True)
        slots[0] = self._primary(written[0], family, layout, 0)
        slots += [
            self._slot("column", column, family, layout, Origin.TAG, index)
            for index, column in enumerate(family.filled, len(family.tags))
        ]
        present = {*written, *family.filled}
        slots += self._unwritten(
            family, layout, [c for c in family.description.columns[1:] if c not in present]
        )
        # Fields follow the table's order of columns, whichever of them the first insert happened to write.
        order = {column.name: place for place, column in enumerate(family.description.columns)}
        return [slots[0], *sorted(slots[1:], key=lambda slot: order.get(slot.name, len(order)))]

    def _unwritten(self, family: Family, layout: Layout, columns: Sequence[Column]) -> list[Slot]:
        return [
            replace(self._slot("column", column, family, layout, Origin.COLUMN, 0), value=None, unset=True)
            for column in columns
        ]

    def _selected(self, family: Family, layout: Layout) -> list[Slot]:
        primary = family.description.columns[:1]
        tags = {tag.name for tag in family.description.tags}
        seen: Counter[str] = Counter()
        slots = []
        for index, column in enumerate(layout.columns):
            seen[column.name] += 1
            # A query can select any value AS tbname or as the timestamp's name, so an alias is not trusted.
            genuine = seen[column.name] == 1 and column.name not in self._topic.aliases
            if seen[column.name] == 1 and column == Column("tbname", Type.VARCHAR):
                slots.append(_table_slot(Step(Origin.COLUMN, index, nullable=not genuine, name="tbname")))
                continue
            # TMQ gives a selected NULL a type of its own, and SQL calls it a VARCHAR.
            typed = replace(column, type=Type.VARCHAR) if column.type is Type.NULL else column
            slot = self._slot("column", typed, family, layout, Origin.COLUMN, index, seen[column.name])
            if typed is not column:
                slot = replace(slot, value=None)
            if genuine and column.name in tags:
                slot = replace(slot, kind="tag")
            slots.append(
                self._primary(column, family, layout, index) if genuine and column in primary else slot
            )
        return slots

    def _primary(self, column: Column, family: Family, layout: Layout, index: int) -> Slot:
        """A row means nothing without its time, so no pattern leaves it out."""
        slot = self._slot(
            "column", column, family, layout, Origin.COLUMN, index, label=self._mapping.timestamp_name
        )
        field = replace(slot.field, nullable=False)
        return replace(slot, field=field, mirrored=True, left_out=False, primary=True)

    def _slot(
        self,
        kind: str,
        column: Column,
        family: Family,
        layout: Layout,
        origin: Origin,
        index: int,
        repeat: int = 1,
        label: str | None = None,
    ) -> Slot:
        mapping = self._mapping
        label = label or family.choice.patterns.label(column.name)
        if repeat > 1:
            label += f"_{repeat}"
        properties = {"kind": kind, "name": column.name, "type": column.type_text}
        if label != column.name:
            properties["as"] = label
        step = Step(origin, index, column.type, column.scale, name=column.name)
        avro = _AVRO.get(column.type)
        if column.is_decimal:
            digits = column.digits or _MAX_DIGITS
            if not column.scale <= digits <= _MAX_DIGITS:
                raise DamagedError("a decimal's precision is impossible")
            avro = {"type": "bytes", "logicalType": "decimal", "precision": digits, "scale": column.scale}
        elif column.type is Type.TIMESTAMP:
            unit = mapping.written_precision(layout.precision)
            properties["precision"] = PRECISIONS[unit]
            step = replace(
                step, scale=unit, shift=unit - layout.precision, truncates=mapping.truncate_timestamps
            )
            avro = self._time_avro(unit)
            if mapping.timestamps == "long":
                step = step.counted()
        elif column.type is Type.VARCHAR and mapping.charset == "bytes":
            avro, step = "bytes", replace(step, type=Type.VARBINARY)
        elif column.type is Type.VARCHAR and mapping.charset != "utf-8":
            step = replace(step, to_utf8=_transcoder(mapping.charset))
        elif column.type is Type.JSON and origin is Origin.COLUMN:
            step = replace(step, to_utf8=json_tag.reader(family, layout, index))
        name = avro_name(label, reserved=label in mapping.own_fields)
        if column.is_decimal and not column.digits:
            name += "_unscaled"
        allowed = family.choice.allows(column.name)
        return Slot(Field.of(name, avro, properties), step, (column.name, label), allowed, not allowed)


def _table_slot(step: Step) -> Slot:
    return Slot(
        Field.of("tbname", "string", {"kind": "table"}, step.nullable), step, ("tbname",), kind="table"
    )


@cache
def _transcoder(charset: str) -> Callable[[bytes], bytes]:
    return lambda cell: cell.decode(charset).encode()
