"""Rows that cannot be mirrored, and WAL that was skipped, as JSON from which they can be recovered."""

import base64
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bridge.blocks.cells import value_of
from bridge.blocks.columns import PRECISIONS, Column, Type
from bridge.blocks.scan import Scan
from bridge.config.table_names import exclusion, name_in_patterns
from bridge.mirror.ports import Batch
from bridge.records import json_tag
from bridge.records.declared import written_columns
from bridge.records.documents import json_text
from bridge.records.encode import Table
from bridge.records.steps import Fault, Recipe

Headers = list[tuple[str, str | bytes | None]]

# Room in a record for the key, the headers and Kafka's framing.
_ENVELOPE_BYTES = 1024
_WIDE = {Type.BIGINT, Type.BIGINT_UNSIGNED, Type.TIMESTAMP}
_REASONS = {
    Fault.MISSING: "{name!r} is NULL, and its field is required",
    Fault.NOT_TEXT: "the {type} {name!r} is not valid text",
    Fault.NOT_FINITE: "{name!r} is NaN or infinite, which the mapping's `format` cannot carry",
    Fault.TIME_TOO_FINE: "the time {name!r} has digits that are finer than `timestamp_unit`",
    Fault.TIME_OUT_OF_RANGE: "the time {name!r} is too far from 1970 for 64 bits in the unit that is written",
}
_REMEDIES = {
    Fault.TIME_TOO_FINE: "Set `truncate_timestamps: true` to drop them",
    Fault.TIME_OUT_OF_RANGE: "Set `timestamp_unit` to the database's precision",
}


@dataclass(frozen=True, slots=True)
class BadRow:
    scan: Scan
    block: int
    row: int
    table: Table
    recipe: Recipe
    fault: Fault
    detail: int

    @property
    def reason(self) -> str:
        if self.fault is Fault.TOO_LARGE:
            return (
                f"its record has {self.detail:,} bytes, and the Kafka topic {self.recipe.topic} "
                f"takes {self.recipe.max_bytes:,}"
            )
        if self._has_cut_name:
            return "the table's name is not UTF-8"
        step = self.recipe.step(self.detail)
        return _REASONS[self.fault].format(name=step.name, type=step.type.name)

    @property
    def remedy(self) -> str:
        if self.fault is Fault.TOO_LARGE:
            return "Raise the topic's max.message.bytes and `message.max.bytes` in `kafka.properties`"
        if self._has_cut_name and self.table.family.is_query:
            test = f"CAST(tbname AS VARBINARY(192)) != '\\x{(self._raw_name or b'').hex()}'"
            return f"Leave it out by creating the topic again with `{test}` in its filter"
        if self._has_cut_name:
            return exclusion(name_in_patterns(self._raw_name or b""))
        if self.fault is Fault.NOT_TEXT and self.recipe.step(self.detail).type is Type.VARCHAR:
            return "Set the mapping's `charset` to the text's encoding or to `bytes`"
        return _REMEDIES.get(self.fault, "Leave the column out with `columns.exclude`")

    @property
    def table_name(self) -> str | None:
        name = self._raw_name
        return None if name is None else name.decode(errors="backslashreplace")

    @property
    def _raw_name(self) -> bytes | None:
        if self.recipe.layout.stored:
            return self.scan.cells(self.block, self.row, 1)[0][-1]
        name = self.scan.table(self.block)
        if name is None and self.fault is Fault.NOT_TEXT:
            # A query topic has the name only as a column.
            step = self.recipe.step(self.detail)
            return self.scan.cells(self.block, self.row, 1)[0][step.index] if step.name == "tbname" else None
        return name

    @property
    def _has_cut_name(self) -> bool:
        name = self._raw_name or b""
        return self.fault is Fault.NOT_TEXT and name_in_patterns(name).encode() != name

    def document(self) -> dict[str, Any]:
        family, layout = self.table.family, self.scan.layout(self.block)
        columns = layout.columns if family.is_query else written_columns(family, layout)
        (cells,) = self.scan.cells(self.block, self.row, 1)
        for index, (column, cell) in enumerate(zip(layout.columns, cells, strict=False)):
            if cell and column.type is Type.JSON:
                with suppress(UnicodeError):
                    cells[index] = json_tag.reader(family, layout, index)(cell)
        tag_cells = cells[len(columns) :] if layout.stored else self.table.cells()
        identity = {"tbname", *(column.name for column in family.description.key[:1])}
        return {
            "kind": "row",
            "reason": self.reason,
            "topic": self.recipe.topic,
            "stable": None if family.is_query else family.name,
            "table": self.table_name,
            "precision": PRECISIONS[layout.precision],
            "columns": [
                _cell(column, cells[index])
                for index, column in enumerate(columns)
                if family.shows(layout, index) or column.name in identity
            ],
            "tags": list(map(_cell, family.tags, tag_cells)),
        }


def letters(topic: str, max_bytes: int, key: str, headers: Headers, document: dict[str, Any]) -> list[Batch]:
    """One record, or numbered parts of it if it is too large for one."""
    text = json_text(document)
    size = max(max_bytes - _ENVELOPE_BYTES, max_bytes // 4)
    parts = [text[at : at + size] for at in range(0, len(text), size)]
    return [
        Batch([(topic, key.encode(), part, 0)], [*headers, ("tmq.part", f"{n}/{len(parts)}")])
        for n, part in enumerate(parts, 1)
    ]


def _cell(column: Column, cell: bytes | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": column.name, "type": column.type_text}
    try:
        value = value_of(column, cell)
    except UnicodeError:
        value = cell
    if isinstance(value, bytes):
        return entry | {"base64": base64.b64encode(value).decode()}
    if value is not None and column.is_decimal:
        value = format(value, "f")
    elif (value is not None and column.type in _WIDE) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        value = json.dumps(value)
    return entry | {"value": value}
