"""Finds a family's columns among the fields of one writer's schema, and checks the rest of a record."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from bridge.config.mapping import MappingSettings
from bridge.verify import values
from bridge.verify.formats import WriterSchema
from bridge.verify.names import field_name
from bridge.verify.row_loader import Converter
from bridge.verify.row_store import RowStore, Shape
from bridge.verify.scope import Column, Family, Scope

Fault = tuple[str, Any, Any]
"""What is wrong, what it should be, and what it is."""

_LOGICAL = ("timestamp-millis", "timestamp-micros", "timestamp-nanos")
_UNCHECKED = object()
_ANY_TIME = Column("", "", "TIMESTAMP", "")


class RecordLayout:
    """Where the records of one schema have a family's columns.

    With no family, the table is gone from TDengine, and only its records' time is read.
    """

    def __init__(
        self,
        mapping: MappingSettings,
        scope: Scope,
        family: Family | None,
        writer: WriterSchema,
        store: RowStore,
    ) -> None:
        self.family = family
        self._mapping = mapping
        self._scope = scope
        self._writer = writer
        self._store = store
        self.constants = {field_name(name): text for name, text in mapping.fields.items()}
        self._columns = columns = family.row if family else (_ANY_TIME,)
        self._labels = {field_name(column.label) for column in columns}
        self.fields = [self._field(column) for column in columns]
        """The field of each entry in `Family.row`, or None if the schema has none."""
        self.fields[0] = self.fields[0] or self._first_column()
        self.readers = [self._reader(column) for column in columns]
        self._first = 2 if family and family.key else 1
        self._first_tag = self._first + (len(family.columns) if family else 0)
        self._standing = self._schema_faults()
        self._key_parts = [self._key_part(name) for name in mapping.key if isinstance(mapping.key, tuple)]
        self.plain_key = "" if self._standing or isinstance(mapping.key, tuple) else mapping.key
        """`table` or `none`, if a record with that key and with the constants has no faults."""

    def is_foreign(self, value: dict[str, Any]) -> bool:
        """Whether its constants show a record to be another site's. Asked if no header names the site."""
        return any(value.get(name, text) not in (text, None) for name, text in self.constants.items())

    def delete_of(self, value: dict[str, Any]) -> tuple[int, int, list[Any]]:
        """Gives a changelog's delete: its first and last time in the database's precision, and its tags."""
        try:
            times = value[self.fields[0] or ""], value["_until"]
            first, last = values.stored_range(*times, self._mapping, self._scope.precision)
        except (KeyError, ValueError, TypeError, AttributeError):
            raise values.UnreadableError("it is a delete with no range") from None
        tags = Converter(self.readers[self._first_tag :])(
            [value.get(n or "") for n in self.fields[self._first_tag :]]
        )
        return first, last, tags

    def shape(self, unset: str | None) -> int:
        left_out = {None, *(unset or "").split(",")}
        fields = self.fields[self._first : self._first_tag]
        known = {*self._mapping.own_fields, *self.constants, *self.fields}
        return self._store.shape_id(
            Shape(
                frozenset(at for at, name in enumerate(fields) if name in left_out),
                has_former_columns=not known.issuperset(self._writer.fields),
            )
        )

    def faults(self, key: bytes | None, value: dict[str, Any], row: list[Any]) -> list[Fault]:
        faults = self._standing
        for name, text in self.constants.items():
            if value.get(name) != text:
                faults = [*faults, (name, text, value.get(name))]
        wanted: Any
        if self._key_parts:
            wanted = [part(value, row) for part, _ in self._key_parts]
            right = self._is_key(key, wanted)
        else:
            wanted = value["tbname"] if self._mapping.key == "table" else None
            right = key == (wanted and wanted.encode(errors="replace"))
        if not right and self.family:
            shown = [None if w is _UNCHECKED else w for w in wanted] if self._key_parts else wanted
            faults = [*faults, ("(key)", shown, key and key.decode(errors="replace"))]
        return faults

    def _is_key(self, key: bytes | None, wanted: list[Any]) -> bool:
        parts = _key_parts(key)
        if len(parts) != len(wanted):
            return False
        return all(
            want is _UNCHECKED or values.same(want, convert([part])[0])
            for want, part, (_, convert) in zip(wanted, parts, self._key_parts, strict=True)
        )

    def _key_part(self, name: str) -> tuple[Callable[..., Any], Callable[[list[Any]], list[Any]]]:
        as_it_is = Converter([])
        if name == "tbname":
            return lambda value, _: value["tbname"], as_it_is
        if name in self._mapping.fields:
            return lambda *_: self._mapping.fields[name], as_it_is
        at = next((at for at, c in enumerate(self._columns) if name in (c.name, c.label)), None)
        if at is None or self.fields[at] is None:
            return lambda *_: _UNCHECKED, as_it_is
        convert = values.from_json(self._columns[at], self._mapping, self._scope.precision)
        return lambda _, row: row[at], Converter([convert])

    def _reader(self, column: Column) -> values.Convert | None:
        if self._writer.measurement is not None:
            return values.from_line(column, self._mapping, self._scope.precision)
        read = values.from_json if self._writer.record is None else values.from_avro
        return read(column, self._mapping, self._scope.precision)

    def _field(self, column: Column) -> str | None:
        fields = self._writer.fields
        declared = [
            name
            for name, field in fields.items()
            if field.get("tdengine.name") == column.name
            and field.get("tdengine.kind") in ("column", "tag")
            # A query topic's types cannot change, and its catalog gives no decimal's digits.
            and (self._scope.kind == "query" or field.get("tdengine.type") == column.type)
        ]
        if declared:
            # After a change of the mapping's settings, the field of the earlier ones stays, as null.
            return max(declared, key=lambda name: self._fit(column, fields[name]))
        plain = field_name(column.label)
        suffixed = "_".join([plain, *re.findall(r"[a-z0-9]+", column.type.lower())])
        for name, taken in ((suffixed, self._labels), (plain, self.constants)):
            if name in fields and name not in taken and "tdengine.kind" not in fields[name]:
                return name
        return None

    def _fit(self, column: Column, field: dict[str, Any]) -> tuple[bool, ...]:
        avro = _avro_type(field)
        return (
            field.get("tdengine.as", column.name) == column.label,
            (avro == "bytes") == (self._mapping.charset == "bytes"),
            (avro == "long") == (self._mapping.timestamps == "long"),
        )

    def _first_column(self) -> str | None:
        own = {*self._mapping.own_fields, *self.constants}
        return next((name for name in self._writer.fields if name not in own), None)

    def _schema_faults(self) -> list[Fault]:
        record, measurement = self._writer.record, self._writer.measurement
        if self.family and measurement not in (None, self.family.table):
            return [("(measurement)", self.family.table, measurement)]
        if record is None or self.family is None:
            return []
        faults: list[Fault] = []
        if record != self.family.record:
            faults.append(("(record name)", self.family.record, record))
        unit = self._mapping.written_precision(self._scope.precision)
        wanted = None if self._mapping.timestamps == "long" else _LOGICAL[unit]
        for column, name in zip(self._columns, self.fields, strict=True):
            if name and column.type == "TIMESTAMP":
                avro = _avro_type(self._writer.fields[name])
                found = avro.get("logicalType") if isinstance(avro, dict) else None
                if found != wanted:
                    faults.append((f"(logical type of {name})", wanted, found))
        return faults


def _avro_type(field: dict[str, Any]) -> Any:
    return field["type"][-1] if isinstance(field["type"], list) else field["type"]


@lru_cache(maxsize=4096)
def _key_parts(key: bytes | None) -> list[Any]:
    try:
        parts = json.loads(key or b"")
    except (ValueError, RecursionError):
        return []
    return parts if isinstance(parts, list) else []
